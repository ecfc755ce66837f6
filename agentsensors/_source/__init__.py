"""Source to call graph. The user's code is parsed, never imported."""
