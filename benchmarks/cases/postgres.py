"""TPC-H's lineitem from PostgreSQL to Parquet."""

import os
from functools import partial

from benchmarks import checks, peers
from benchmarks.case import Case, Contender, Job, Target
from benchmarks.cases import sql_to_parquet


def bare_copy(job: Job) -> None:
    """Have the server send the table over one connection, and keep nothing."""
    import psycopg2

    with open(os.devnull, "wb") as nowhere:
        cursor = psycopg2.connect(peers.plain_url(job.url)).cursor()
        cursor.copy_expert(f"COPY {job.table} TO STDOUT (FORMAT csv)", nowhere)


CASE = Case(
    "postgres",
    "TPC-H lineitem, PostgreSQL to Parquet",
    partial(sql_to_parquet.prepare, "ETL_POSTGRES_URL"),
    checks.lineitem_expected,
    checks.lineitem_found,
    contenders=(
        *sql_to_parquet.CONTENDERS,
        Contender("bare-copy", bare_copy, "psycopg2-binary", checked=False),
    ),
    targets=(Target(0.7, ("connectorx",)), Target(0.5, ("connectorx",), "peak_mb")),
    servers=("postgres",),
)
