"""`OutputFilter`: a test run becomes a small JSON of what failed, and a checker's output is folded."""
