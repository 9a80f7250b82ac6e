"""TPC-H's lineitem from PostgreSQL to Parquet."""

import os
from functools import partial
from importlib import resources

from benchmarks import checks, peers
from benchmarks.case import Case, Contender, Job, Target
from benchmarks.cases import sql_to_parquet


def attached(job: Job, options: str):
    """Return a DuckDB in which the job's database is called `server`."""
    import duckdb

    package = resources.files("duckdb_extension_postgres_scanner")
    extension = package / f"extensions/v{duckdb.__version__}/postgres_scanner.duckdb_extension"
    database = duckdb.connect(config={"preserve_insertion_order": False})
    database.load_extension(str(extension))
    database.execute(f"ATTACH {peers.quoted(peers.plain_url(job.url))} AS server ({options})")
    return database


def duckdb(job: Job) -> None:
    os.mkdir(job.out)
    with attached(job, "TYPE postgres, READ_ONLY") as database:
        database.execute(f"COPY server.{job.table} TO {peers.quoted(f'{job.out}/0.parquet')}")


def bare_copy(job: Job) -> None:
    """Have the server send the table over one connection, and keep nothing."""
    import psycopg2

    with open(os.devnull, "wb") as nowhere:
        cursor = psycopg2.connect(peers.plain_url(job.url)).cursor()
        cursor.copy_expert(f"COPY {job.table} TO STDOUT (FORMAT csv)", nowhere)


# PyPI has the extension only for an older DuckDB than the one that this package uses.
DUCKDB = Contender(
    "duckdb",
    duckdb,
    "duckdb",
    requirements=("duckdb==1.5.5", "duckdb-extension-postgres-scanner==1.5.5"),
)

CASE = Case(
    "postgres",
    "TPC-H lineitem, PostgreSQL to Parquet",
    partial(sql_to_parquet.prepare, "ETL_POSTGRES_URL"),
    checks.lineitem_expected,
    checks.lineitem_found,
    contenders=(
        *sql_to_parquet.CONTENDERS,
        DUCKDB,
        Contender("bare-copy", bare_copy, "psycopg2-binary", checked=False),
    ),
    targets=(
        Target(1.0, ("duckdb",)),
        Target(0.55, ("connectorx", "connectorx-stream")),
        Target(0.5, ("connectorx",), "peak_mb"),
    ),
    servers=("postgres",),
)
