"""Bring the rows with one key together in one task."""
