"""Counting, cutting and storing the text of results."""
