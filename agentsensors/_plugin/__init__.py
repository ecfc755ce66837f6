"""What runs inside pytest: the trace, and the experiment that proves which uncommitted edit made a test fail.

A pytest session comes in, and sections of its log go out. Only the standard library and pytest are needed.

In the user's test process, `tracer` records what each test runs, `session` notes the failures, `edits` finds
what has changed, and `search` decides which trials to run. `trials` starts a process for each, in which
`child` gives Python the committed text in place of the edited, and runs the tests.
"""

IN_TRIAL = "AGENTSENSORS_IN_TRIAL"
"""Set in a trial's environment, so that the plugin stays out of it and of any pytest that its tests start."""
