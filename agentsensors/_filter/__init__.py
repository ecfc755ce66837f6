"""`OutputFilter`: a test run comes in, and a small JSON of what failed goes out."""
