"""Files per value, time and peak memory of a write whose rows are spread over 5,000 partitions.

The input is Parquet files of 250,000 rows, each with every value. It is written on two threads, at
its base size and at ten times that, and each output is checked.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tests.services.daemon import run

ROWS_PER_FILE = 250_000
FILES = 8

WRITES = {
    "etl": """
import etl
etl.read_parquet(source).write_parquet(target, partition_by="shop")
""",
    "duckdb": """
import duckdb
rows = duckdb.connect(config={"threads": 2}).read_parquet(f"{source}/*")
rows.write_parquet(target, partition_by=["shop"])
""",
    "pyarrow": """
import resource, pyarrow as pa, pyarrow.dataset as ds
most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
pa.set_cpu_count(2)
hive = {"partitioning": ["shop"], "partitioning_flavor": "hive", "max_partitions": 1 << 20}
# With its default of 1,024 open files, it writes a file for each value in each batch.
roomy = {"max_open_files": most - 100, "min_rows_per_group": 10_000}
ds.write_dataset(ds.dataset(source), target, format="parquet", **hive, **roomy)
""",
}


def make_input(folder: Path, files: int, values: int) -> None:
    random = np.random.default_rng(1)
    folder.mkdir()
    for file in range(files):
        ids = np.arange(ROWS_PER_FILE) + file * ROWS_PER_FILE
        columns = {
            "id": ids,
            "shop": random.integers(values, size=len(ids)),
            "price": random.random(len(ids)).round(2),
            "code": pa.array(random.integers(10**11, size=len(ids))).cast(pa.string()),
        }
        pq.write_table(pa.table(columns), folder / f"{file:05}.parquet")


def summary(glob: Path) -> object:
    rows = duckdb.read_parquet(str(glob), hive_partitioning=True)
    return rows.aggregate("count(*), sum(hash(id, shop::BIGINT, price, code))").fetchall()


def report(contenders: list[str], times: int, values: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "in"), Path(folder, "out")
        make_input(source, FILES * times, values)
        expected = summary(source / "*")
        for name in contenders:
            script = f"import sys; source, target = sys.argv[1:]{WRITES[name]}"
            job = [sys.executable, "-c", script, str(source), str(target)]
            command = [sys.executable, "-m", "benchmarks.measure", *job]
            figures = json.loads(run(command, env=os.environ | {"DASK_NUM_WORKERS": "2"}))
            if summary(target / "*/*.parquet") != expected:
                sys.exit(f"{name} wrote other rows than it read.")
            files = sum(1 for _ in target.glob("*/*.parquet"))
            print(
                f"{FILES * times * ROWS_PER_FILE:11,} rows  {name:8} "
                f"{files / values:7.2f} files per value {figures['seconds']:7.1f} s "
                f"{figures['cpu_seconds']:7.1f} CPU s {figures['peak_mb']:6} MB",
                flush=True,
            )
            shutil.rmtree(target)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.partitions", description=__doc__)
    parser.add_argument("--only", choices=WRITES, action="append")
    parser.add_argument("--times", type=int, action="append", help="by default 1 and 10")
    parser.add_argument("--values", type=int, default=5000)
    arguments = parser.parse_args()
    for times in arguments.times or (1, 10):
        report(arguments.only or list(WRITES), times, arguments.values)


if __name__ == "__main__":
    main()
