"""Whole-process benchmarks against other tools. Run `python -m benchmarks --help`."""
