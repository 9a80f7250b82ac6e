"""Hive tables as a sink: files in the table's folders, and a commit in the metastore."""
