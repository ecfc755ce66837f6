"""From functions to tool specs, and from a model's arguments to values.

A function goes in. `fields` reads its parameters, `schemas` writes them as JSON schema, and a `ToolSpec`
comes out. When the model calls the tool, `arguments` checks its JSON against the same fields, `toolbox` runs
the function, and `returns` makes a result of what it gave. `functions` goes the other way: it presents a spec
as a plain function, for frameworks that take nothing else.
"""
