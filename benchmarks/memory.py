"""The peak memory of imports and exports on two threads: very wide rows, and very many.

It needs ETL_POSTGRES_URL and ETL_MYSQL_URL, and 15 GB of disk. Its own tables are dropped again.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from benchmarks import data, peers
from tests.services.daemon import run

IMPORT = """
import json, os, etl
options, rows, out = json.loads(os.environ["JOB"])
assert etl.read_sql(table="bench_memory", **options).write_parquet(out).rows == rows
"""
EXPORT = """
import json, os, etl
url, parquet = json.loads(os.environ["JOB"])
etl.concat([etl.read_parquet(parquet)] * 10).write_sql(url, "bench_memory")
"""
NUMBERS = "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 1000)"
# A million characters for each row, different in each.
MEGABYTE = {
    "postgresql": ("TEXT", "repeat(md5(n::text), 31250)"),
    "mysql": ("LONGTEXT", "repeat(md5(n), 31250)"),
    "sqlite": ("TEXT", "hex(randomblob(500000))"),
}


def report(name: str, rows: int, folder: str, **options: str) -> None:
    measure(name, IMPORT, [options, rows, tempfile.mkdtemp(dir=folder) + "/out"])


def measure(name: str, program: str, job: list) -> None:
    command = [sys.executable, "-m", "benchmarks.measure", sys.executable, "-c", program]
    environment = os.environ | {"JOB": json.dumps(job), "DASK_NUM_WORKERS": "2"}
    figures = json.loads(run(command, env=environment))
    print(f"{figures['peak_mb']:6} MB {figures['seconds']:7.1f} s  {name}", flush=True)


def wide_rows(url: str, folder: str) -> None:
    with data.connect(url) as connection:
        execute, database = connection.exec_driver_sql, connection.dialect.name
        kind, value = MEGABYTE[database]
        execute(f"CREATE TABLE bench_memory (id INTEGER PRIMARY KEY, body {kind})")
        try:
            execute(f"INSERT INTO bench_memory {NUMBERS} SELECT n, {value} FROM r")
            report(f"1,000 values of 1 MB, {database}", 1000, folder, url=url)
            if database == "postgresql":
                link = peers.jdbc(url) | {"jars": str(data.jdbc_driver(url))}
                report(f"1,000 values of 1 MB, {database} over JDBC", 1000, folder, **link)
        finally:
            execute("DROP TABLE bench_memory")


def many_rows(url: str, folder: str, scale: float) -> None:
    copies = f"SELECT l.* FROM {data.lineitem_table(url, scale)} l, generate_series(1, 10)"
    with data.connect(url) as connection:
        execute = connection.exec_driver_sql
        rows = execute(f"CREATE UNLOGGED TABLE bench_memory AS {copies}").rowcount
        try:
            execute("ANALYZE bench_memory")
            report(f"{rows:,} rows of lineitem, postgresql", rows, folder, url=url)
        finally:
            execute("DROP TABLE bench_memory")


def export(url: str, scale: float) -> None:
    parquet = str(data.tpch_parquet(scale) / "lineitem.parquet")
    with data.connect(url) as connection:
        try:
            measure(f"ten times lineitem into {connection.dialect.name}", EXPORT, [url, parquet])
        finally:
            connection.exec_driver_sql("DROP TABLE IF EXISTS bench_memory")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.memory", description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="1 is ten times 6 million rows")
    parser.add_argument("--exports", action="store_true", help="leave out the imports")
    options = parser.parse_args()
    postgres, mysql = data.server("ETL_POSTGRES_URL"), data.server("ETL_MYSQL_URL")
    for url in (postgres, mysql):
        export(url, options.scale)
    if options.exports:
        return
    data.DATA.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=data.DATA) as folder:
        for url in (postgres, mysql, f"sqlite:///{Path(folder, 'wide.db')}"):
            wide_rows(url, folder)
        many_rows(postgres, folder, options.scale)


if __name__ == "__main__":
    main()
