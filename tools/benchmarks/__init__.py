"""Benchmarks. Run `python -m tools.benchmarks --help` in the repository's root."""
