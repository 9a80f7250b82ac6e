"""HDFS: its settings, the connection to it, and its store."""
