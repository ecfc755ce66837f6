"""Ranks the functions that could be behind each group of failures, and merges groups that share a cause.

`examples` ties failures to the source, and `evidence` gathers what their tests ran. `features` and
`text_features` measure each suspect, `model` weighs the measures, and `rank` turns the outcome into clusters.
Importing any of them loads libcst.
"""
