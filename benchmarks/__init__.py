"""Benchmarks and scorers. Each runs as `python -m benchmarks.NAME` and exits 1 below its bar."""
