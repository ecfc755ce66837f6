"""The output of a test runner becomes a `Run`, and that of a compiler or a linter a `CheckerRun`.

`cleaning` undoes what terminals and task runners did to the text. `signs` tells which of the `runners` should
read it. `parse` leads those steps, and lets a green verdict stand only if no failure is left unexplained.
`checkers` reads diagnostics, which `diagnostics` compares and folds. `notes` and `excerpts` make short text
of a run again.

Patterns here start with a newline rather than `^`, which lets the engine skip from line to line, so readers
are given text that starts with one. Possessive repeats keep them linear, but are never applied to a group:
before Python 3.11.5 those match wrongly. Most patterns stay strings, so that a hook's process compiles
only those that it uses.
"""
