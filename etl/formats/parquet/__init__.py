"""Parquet, read by row group, with columns and filters pushed down."""
