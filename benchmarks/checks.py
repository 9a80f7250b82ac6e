"""Summaries of inputs and outputs, by DuckDB, that ignore order and how a type is stored."""

from benchmarks.case import Job
from benchmarks.peers import quoted
from benchmarks.tpch import LINEITEM

# The CSV file, with the standard's types.
LINEITEM_CSV = f"read_csv($csv, header = true, columns = {LINEITEM})"


def ask(job: Job, query: str) -> list[tuple]:
    """Run a query, in which `$csv` is the job's input and `$out` the Parquet that it wrote."""
    import duckdb

    query = query.replace("$csv", quoted(job.csv))
    if "$out" in query:
        query = query.replace("$out", f"read_parquet({quoted(job.out + '/**/*.parquet')})")
    with duckdb.connect() as database:
        return database.sql(query).fetchall()


def fingerprint(job: Job, relation: str, columns: dict[str, str]) -> list[tuple]:
    values = ", ".join(f"({name})::{kind}" for name, kind in columns.items())
    return ask(job, f"SELECT count(*), sum(hash({values})) FROM {relation}")


def lineitem_expected(job: Job) -> list[tuple]:
    return fingerprint(job, LINEITEM_CSV, LINEITEM)


def lineitem_found(job: Job) -> list[tuple]:
    return fingerprint(job, "$out", LINEITEM)
