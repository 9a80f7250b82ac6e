"""Time Parquet writes to the S3 of `make services`, beside a local write and three peers.

Each contender is a whole process that reads one local Parquet file. `--latency` delays each of our
own requests, to show how many of them wait for one another on a store that is far away.
"""

import argparse
import os
import sys
import tempfile
import time
import uuid
from functools import partial
from pathlib import Path

ROWS = 2_000_000
PARTITIONS = 200


def by_etl(source: str, out: str, by: str | None) -> None:
    import etl

    if latency := float(os.environ["LATENCY"]):
        from etl.storage.s3.client import Client

        call = Client.call
        Client.call = lambda *a, **k: (time.sleep(latency), call(*a, **k))[1]
    etl.read_parquet(source).write_parquet(out, partition_by=by)


def by_pyarrow(source: str, out: str, by: str | None) -> None:
    import pyarrow.dataset as ds
    from pyarrow.fs import S3FileSystem

    ds.write_dataset(
        ds.dataset(source),
        out.removeprefix("s3://"),
        filesystem=S3FileSystem(endpoint_override=os.environ["AWS_ENDPOINT_URL"]),
        format="parquet",
    )


def by_polars(source: str, out: str, by: str | None) -> None:
    import polars as pl

    options = {"aws_endpoint_url": os.environ["AWS_ENDPOINT_URL"], "aws_allow_http": "true"}
    target = pl.PartitionBy(out, key=by, include_key=False) if by else f"{out}/0.parquet"
    pl.scan_parquet(source).sink_parquet(target, compression="snappy", storage_options=options)


def by_duckdb(source: str, out: str, by: str | None) -> None:
    """Its own S3 client is an extension that has to be downloaded, so this goes through s3fs."""
    import duckdb
    import fsspec

    database = duckdb.connect(
        config={"autoload_known_extensions": False, "autoinstall_known_extensions": False}
    )
    database.register_filesystem(
        fsspec.filesystem("s3", endpoint_url=os.environ["AWS_ENDPOINT_URL"])
    )
    layout = f"PARTITION_BY ({by})" if by else "PER_THREAD_OUTPUT"
    database.execute(
        f"COPY (FROM '{source}') TO '{out}' (FORMAT parquet, OVERWRITE_OR_IGNORE, {layout})"
    )


WRITERS = {
    "dask-etl, local disk": by_etl,
    "dask-etl": by_etl,
    "pyarrow": by_pyarrow,
    "Polars": by_polars,
    "DuckDB with s3fs": by_duckdb,
}


def make_source(path: Path, rows: int) -> None:
    import duckdb

    duckdb.execute("SET enable_progress_bar = false")
    duckdb.sql(
        f"SELECT i AS id, hash(i) % {PARTITIONS} AS shop, hash(i + 1) % 100000 / 100 AS price, "
        f"md5(i::TEXT) AS note FROM range({rows}) AS t(i)"
    ).write_parquet(str(path))


def run_once(name: str, source: Path, by: str, rows: int, latency: float) -> dict[str, float]:
    import etl
    from benchmarks.harness import WrongOutputError, timed
    from etl.storage import resolve_output

    root = source.parent if "local" in name else os.environ["ETL_S3_URL"]
    store, path = resolve_output(out := f"{root}/{uuid.uuid4().hex}")
    command = [sys.executable, "-m", "benchmarks.s3", "--write", name, source, out, by]
    try:
        figures = timed(command, {"LATENCY": str(latency)})
        if (found := etl.read_parquet(out).count()) != rows:
            raise WrongOutputError(f"its output has {found:,} rows")
    finally:
        store.delete(path)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=ROWS)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--latency", type=float, default=0, help="seconds")
    parser.add_argument("--write", nargs=4, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.write:
        name, source, out, by = arguments.write
        WRITERS[name](source, out, by or None)
        return

    from benchmarks.harness import take_turns

    names = ["dask-etl"] if arguments.latency else WRITERS
    with tempfile.TemporaryDirectory() as folder:
        make_source(source := Path(folder, "in.parquet"), arguments.rows)
        columns = {}
        for by, title in (("", "No partitions"), ("shop", f"{PARTITIONS:,} partitions")):
            print(title)
            once = partial(run_once, source=source, by=by, rows=arguments.rows)
            # pyarrow takes about 8 MB for each partition that it has open.
            able = (name for name in names if not (by and name == "pyarrow"))
            runners = {name: partial(once, name, latency=arguments.latency) for name in able}
            columns[title] = take_turns(runners, arguments.runs)
    print_table(list(names), columns)


def print_table(names: list[str], columns: dict[str, dict[str, dict]]) -> None:
    """Print the table of docs/s3.md."""

    def cells(result: dict | None) -> str:
        if result is None or "failed" in result:
            return f"{result['failed'] if result else 'not run'} | | "
        return "{seconds:.1f} s | {cpu_seconds:.1f} s | {peak_mb:.0f} MB ".format_map(result)

    print("\n| Writer |" + "".join(f" {title}: clock | CPU | Memory |" for title in columns))
    print("|---|" + "---:|" * 3 * len(columns))
    for name in names:
        print(f"| {name} |" + "".join(f" {cells(each.get(name))}|" for each in columns.values()))


if __name__ == "__main__":
    main()
