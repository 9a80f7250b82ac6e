"""Read a Hive table."""
