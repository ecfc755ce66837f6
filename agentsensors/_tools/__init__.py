"""From functions to tool specs, and from a model's arguments to values.

A function goes in, `parameters` describes it as JSON schema, and a `ToolSpec` comes out. When the model calls
the tool, `toolbox` has `parameters` check the arguments and runs the function, and `returns` makes a result
of what it gave.
"""
