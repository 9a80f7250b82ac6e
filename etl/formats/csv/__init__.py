"""Delimited text: record boundaries, dialect and header detection, and column types."""
