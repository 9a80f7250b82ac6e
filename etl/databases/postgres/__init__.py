"""PostgreSQL: exported snapshots, and COPY into Arrow."""
