"""Read an Iceberg table."""
