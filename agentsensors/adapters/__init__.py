"""One module for each host. A host's calls come in and its own kind of results go out.

Adapters translate and hold no policy. They use only the names that `agentsensors` and
`agentsensors.hosting` export, so an adapter of your own can do all that these do.
"""
