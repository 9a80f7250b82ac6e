"""Real servers for tests and benchmarks, on loopback. Needs only Python's standard library."""

from pathlib import Path

ROOT = (Path(__file__).resolve().parents[2] / ".services").resolve()
