"""Saved jobs: `etl job`, the files that hold them, and what is kept out of those."""
