"""Iceberg's catalogs, files and types, for both reading and writing."""
