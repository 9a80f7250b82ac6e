"""A table or query as a source: pages that hold every row once."""
