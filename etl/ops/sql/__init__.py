"""SQL that DuckDB evaluates inside a task."""
