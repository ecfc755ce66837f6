"""Tells the model what was found in a failing run.

`text` writes the clusters in as much detail as fits, and `source` picks the code to show below them.
"""
