"""Hooks of Claude Code, Codex CLI and Gemini CLI: a hook's JSON comes in, and the JSON to answer goes out.

`session` drives the pipeline and is the same for all. `host` says what it needs to know of a host, and
`claude`, `codex` and `gemini` each answer that. `capture` gets at output that Claude Code hides from hooks.
"""
