"""Joins the core to the readers and the store: pipelines, conversations and dispatchers."""
