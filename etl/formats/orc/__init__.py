"""ORC, read by stripe and written, through Arrow."""
