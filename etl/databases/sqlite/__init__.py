"""SQLite, whose declared types are only hints."""
