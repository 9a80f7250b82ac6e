"""An Iceberg table as a source."""
