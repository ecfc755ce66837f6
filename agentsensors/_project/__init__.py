"""The user's project, wherever it lives.

`workspace` is the only way to its files. On top of it, `git`, `paths` and `snapshots` answer questions
about them, `edits` changes them, and `graph` turns their source into a call graph.
"""
