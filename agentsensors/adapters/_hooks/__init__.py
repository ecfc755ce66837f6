"""Hooks of Claude Code, Codex CLI and Gemini CLI: a hook's JSON comes in, and the JSON to answer goes out.

`session` drives the pipeline and is the same for all. `hosts` has what differs between them. `capture` gets
at output that Claude Code hides from hooks.
"""
