"""The built-in policies. Each is written on public names and its own helpers, as a user's would be."""
