"""Calls, results, tools, the catalogue, the pipeline, its drivers, state and store."""
