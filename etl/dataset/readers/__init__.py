"""The public ways in: each checks its arguments and wraps a source in a dataset."""
