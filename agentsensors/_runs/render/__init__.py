"""A `Run` comes in, and short text for a model goes out: a JSON report, a failure's lines, the notes."""
