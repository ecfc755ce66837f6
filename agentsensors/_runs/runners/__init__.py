"""One module for each runner. Each has `read(text, exit_code)`, which gives a `Run` or `None`."""
