"""File formats, each read and written in its own folder."""
