"""JSON Lines, with the types that the whole input would give and every digit kept."""
