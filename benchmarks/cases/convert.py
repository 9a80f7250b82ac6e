"""TPC-H's lineitem from CSV to Parquet, with Snappy compression."""

from pathlib import Path

from benchmarks import checks, data, peers
from benchmarks.case import OURS, Case, Contender, Job, Target


def prepare(scale: float) -> dict[str, object]:
    return {"csv": str(data.lineitem_csv(scale))}


def ours(job: Job) -> None:
    import etl

    etl.read_csv(job.csv).write_parquet(job.out)


def polars(job: Job) -> None:
    import polars as pl

    Path(job.out).mkdir()
    rows = pl.scan_csv(job.csv, try_parse_dates=True)
    rows.sink_parquet(f"{job.out}/0.parquet", compression="snappy")


def duckdb(job: Job) -> None:
    peers.duckdb_to_parquet(job, "FROM read_csv($csv)")


def spark(job: Job) -> None:
    with peers.spark(job) as session:
        peers.spark_lineitem(session, job).write.parquet(peers.uri(job.out))


def dask(job: Job) -> None:
    peers.dask_lineitem(job).to_parquet(job.out, write_index=False)


CASE = Case(
    "convert",
    "TPC-H lineitem, CSV to Parquet",
    prepare,
    checks.lineitem_expected,
    checks.lineitem_found,
    contenders=(
        Contender(OURS, ours),
        Contender("polars", polars, "polars"),
        Contender("duckdb", duckdb, "duckdb"),
        Contender("spark", spark, "pyspark", slow=True),
        Contender("dask", dask, "dask"),
    ),
    targets=(Target(0.4, ("dask",)),),
)
