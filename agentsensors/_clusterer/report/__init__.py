"""Tells the model what was found.

In come a run's clusters, and what the conversation remembers of the run before. Out goes text that fits.
"""
