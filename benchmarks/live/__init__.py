"""A real model works on real projects, with and without the pipeline."""
