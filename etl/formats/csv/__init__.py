"""Delimited text: record boundaries, structure and header detection, and column types."""
