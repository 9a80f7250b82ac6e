"""`etl export`: Sqoop's flags, the files that they name, and the write to a table."""
