"""The transforms that run inside a split's task, one batch at a time."""
