"""Avro data files, read by sync marker and written."""
