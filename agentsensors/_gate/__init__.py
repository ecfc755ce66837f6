"""`PlanLockGate`. In `middleware` a call takes one of two ways.

- A plan goes to `submission`, which checks it against the project and answers it.
- A call that may write goes to `guard`, which asks `scope` whether each path may be written. For what cannot
  be seen in the call, it uses `scripts`: the audit, and the sandbox with its launcher `landlock`.

`reads` notes which files each result showed, and `record` keeps the gate's part of the state.
"""
