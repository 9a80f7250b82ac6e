"""SQL tables as a source: the catalogue, page planning, and a reader for each database."""
