"""TPC-H's lineitem as CSV, grouped by part (200,000 keys): a sum, a mean and a count."""

from pathlib import Path

from benchmarks import checks, peers
from benchmarks.case import OURS, Case, Contender, Job, Target
from benchmarks.cases.convert import prepare

QUERY = """
SELECT l_partkey, sum(l_quantity) AS quantity, avg(l_extendedprice) AS price, count(*) AS lines
FROM {} GROUP BY l_partkey
"""
AGGREGATES = {
    "quantity": ("l_quantity", "sum"),
    "price": ("l_extendedprice", "mean"),
    "lines": ("l_quantity", "count"),
}
# A mean times its count is a whole number of cents, however the mean was rounded.
COMPARED = {
    "l_partkey": "BIGINT",
    "quantity": "BIGINT",
    "price::DOUBLE * lines * 100": "BIGINT",
    "lines": "BIGINT",
}


def ours(job: Job) -> None:
    import etl

    etl.read_csv(job.csv).groupby("l_partkey").agg(**AGGREGATES).write_parquet(job.out)


def polars(job: Job) -> None:
    import polars as pl

    Path(job.out).mkdir()
    parts = pl.scan_csv(job.csv).group_by("l_partkey")
    totals = parts.agg(
        quantity=pl.sum("l_quantity"), price=pl.mean("l_extendedprice"), lines=pl.len()
    )
    totals.sink_parquet(f"{job.out}/0.parquet", compression="snappy")


def duckdb(job: Job) -> None:
    peers.duckdb_to_parquet(job, QUERY.format("read_csv($csv)"))


def spark(job: Job) -> None:
    with peers.spark(job) as session:
        peers.spark_lineitem(session, job).createTempView("lineitem")
        session.sql(QUERY.format("lineitem")).write.parquet(peers.uri(job.out))


def dask(job: Job) -> None:
    rows = peers.dask_lineitem(job, usecols=["l_partkey", "l_quantity", "l_extendedprice"])
    rows.groupby("l_partkey").agg(**AGGREGATES).to_parquet(job.out)


CASE = Case(
    "groupby",
    "TPC-H lineitem as CSV, grouped by part",
    prepare,
    expected=lambda job: checks.fingerprint(
        job, f"({QUERY.format(checks.LINEITEM_CSV)})", COMPARED
    ),
    found=lambda job: checks.fingerprint(job, "$out", COMPARED),
    contenders=(
        Contender(OURS, ours),
        Contender("polars", polars, "polars"),
        Contender("duckdb", duckdb, "duckdb"),
        Contender("spark", spark, "pyspark", slow=True),
        Contender("dask", dask, "dask"),
    ),
    targets=(Target(0.6, ("dask",)),),
)
