"""Finds the root causes of a failing run.

In come a `Run` and the project's root. Out go clusters of failures, upstream first, and a short report.
`find` leads a run through the stages: `experiment` takes what was proved, `groups` sorts the rest by what the
log shows, `edits` and `ranking` explain the groups and merge those with one cause, and `report` tells.
"""
