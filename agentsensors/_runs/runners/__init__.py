"""A module for each runner or family of them, which loads when its output is first seen (see `signs`).

A runner has `read_NAME(text)`, which gives a `Run` or `None`. A module whose green runs can show failures
that do not count, such as expected ones, also has `without_expected(text)`, which takes those out.
"""
