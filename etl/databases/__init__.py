"""How to talk to each database."""
