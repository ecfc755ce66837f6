"""A run, the call graph and other evidence become clusters of failures, upstream first."""
