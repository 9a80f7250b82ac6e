"""What happens to batches between a source and a sink: Arrow in, Arrow out."""
