"""Gathers what is known about a failing run. Nothing here judges.

In come a `Run` and the project's files. Out go its symptoms, what each one's test reached, the uncommitted
edits, the trace, and the outcome of an experiment.
"""
