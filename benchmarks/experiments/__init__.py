"""Three experiments on the settlement example, with a script or with a model of your own."""
