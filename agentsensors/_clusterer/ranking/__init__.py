"""Ranks the functions that could be behind each group of failures, and merges groups that share a cause.

`evidence` gathers what the tests ran, `features` measures each suspect, and `rank` turns the measures and
the fitted `weights` into clusters. Importing any of them loads libcst.
"""
