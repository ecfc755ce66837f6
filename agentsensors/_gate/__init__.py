"""The parts of `PlanLockGate`. A call comes in; it goes on, perhaps confined or with a note, or is refused.

- A plan: `submission` reads it, and `review` checks it against the project and the `reads`.
- A call that may write: `guard` takes it through `scope`, which judges what `targets` says it writes,
  and then through `sandbox` and `audit` for what could not be seen.
- `throwaway` and `edit_scripts` tell an experiment from a first edit, and `protection` knows what is locked.
- `record` keeps what the gate knows in the conversation's state.
"""
