"""A test command's output comes in, and a `Run` goes out.

`cleaning` and `streams` undo what terminals and task runners did to the text. `signs` tells which of the
`runners` should read it, with the help of `stacks`. `parse` leads those steps, and lets a green verdict stand
only if `unexplained` finds no failure that the readers passed over. `render` makes a `Run` short text again.

Patterns here start with a newline rather than `^`, which lets the engine skip from line to line, so readers
are given text that starts with one. Possessive repeats keep them linear, but are never applied to a group:
before Python 3.11.5 those match wrongly.
"""
