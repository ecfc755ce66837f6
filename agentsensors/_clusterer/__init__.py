"""Finds the root causes of a failing run.

In come a `Run` and the project's root. Out go clusters of failures, upstream first, and a short report.
`evidence` gathers, `ranking` decides and `report` tells; `find` leads a run through the first two.
"""
