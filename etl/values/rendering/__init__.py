"""The kernels that turn values into text, and text into records."""
