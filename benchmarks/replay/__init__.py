"""Replays recorded runs of coding agents through the middleware.

A folder of runs comes in, in the format that `runs` describes. Shares go out, each with a bar. Nothing is
executed: every call gets the result that was recorded for it.
"""
