"""A query, and what can be worked out from it before it runs."""
