"""One-line faults in real projects: making them, scoring FailureClusterer on them, fitting its weights."""
