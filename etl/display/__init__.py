"""Text and HTML forms of datasets, plans and results. It is handed plain data, and does no I/O."""
