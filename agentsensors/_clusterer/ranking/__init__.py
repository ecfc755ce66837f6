"""Decides which functions are to blame. In comes the evidence; out go causes, each with its rivals."""
