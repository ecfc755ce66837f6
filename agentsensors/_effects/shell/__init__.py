"""From a shell line to its effects, without running it.

`parser` turns the text into a tree. `reader` follows that as the shell would, with a `session`
for its folder and variables, and asks `programs` what each command does. Doubt always counts as a write.
"""
