"""What each test ran. Standard library and pytest only.

In the user's test process, `recorders` notes lines and `tracer` assigns them to tests. `section` writes the
result into the log, through `packing`, and reads it back for the clusterer.
"""
