"""An Iceberg table as a sink: workers write data files, and the client commits one snapshot."""
