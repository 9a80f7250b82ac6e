"""A database table as a sink: tasks load a staging table, and one transaction publishes it."""
