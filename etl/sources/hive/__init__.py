"""Hive tables as a source."""
