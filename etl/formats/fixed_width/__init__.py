"""Records whose fields have fixed widths."""
