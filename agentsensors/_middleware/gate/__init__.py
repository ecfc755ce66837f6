"""The parts of `PlanLockGate`."""
