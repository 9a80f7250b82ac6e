"""Hive's metastore, and its tables and types, for both reading and writing."""
