"""The user's project: its files, git, edits and the call graph."""
