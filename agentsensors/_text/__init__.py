"""Counts, cuts and keeps tools' outputs.

A text that is too long comes in. A shorter one goes out, with a handle for reading the rest back.
"""
