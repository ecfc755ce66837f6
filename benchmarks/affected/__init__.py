"""How safe and how small the answers of `affected_tests` are, and what `ImpactCheck` finds."""
