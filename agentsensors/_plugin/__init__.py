"""Proves by experiment which uncommitted edit made a test fail. Standard library and pytest only.

A failing pytest session and its git checkout come in, and a section of the log goes out.

In the user's test process, `session` notes the failures, `checkout` and `edits` find what has changed,
`suspects` orders the edits, and `search` decides which trials to run. `trials` starts a process for each.
In that process, `loading` gives Python the committed text in place of the edited, and `child` runs the tests.
`section` is the outcome as the log carries it, and the only module that the clusterer reads.
"""

IN_TRIAL = "AGENTSENSORS_IN_TRIAL"
"""Set in a trial's environment, so that the plugin stays out of it and of any pytest that its tests start."""
