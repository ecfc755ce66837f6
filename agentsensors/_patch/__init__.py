"""Changes to many files, all or nothing."""
