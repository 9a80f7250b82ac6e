"""Files as a source: listing, Hive partitions and split planning."""
