"""Append the newest 1% of TPC-H's lineitem to the rest, beside an import of the whole table.

The append has the default settings, so it also checks the other 99% for late rows.
"""

import os
import shutil
from dataclasses import replace
from pathlib import Path

from benchmarks import data
from benchmarks.case import OURS, Contender, Job, Target
from benchmarks.cases import postgres, sql_to_parquet
from benchmarks.cases.sql_to_parquet import KEY


def prepare(scale: float) -> dict[str, object]:
    job = Job(**sql_to_parquet.prepare("ETL_POSTGRES_URL", scale))

    def make(folder: Path) -> None:
        import etl

        older = f"{KEY} <= {job.highest * 99 // 100}"
        etl.read_sql(job.url, job.table, where=older, incremental=KEY).write_parquet(folder)

    name = f"imported-{job.table}-{job.url.rpartition('@')[2].replace('/', '-')}"
    return {**vars(job), "earlier": str(data.kept(name, make))}


def ours(job: Job) -> None:
    import etl

    shutil.copytree(job.earlier, job.out, copy_function=os.link)
    etl.read_sql(job.url, job.table, incremental=KEY).write_parquet(job.out, mode="append")


CASE = replace(
    postgres.CASE,
    name="incremental",
    title="TPC-H lineitem, appending the newest 1% from PostgreSQL",
    prepare=prepare,
    contenders=(Contender(OURS, ours), Contender("etl-full-import", sql_to_parquet.ours)),
    targets=(Target(1 / 3, ("etl-full-import",)),),
)
