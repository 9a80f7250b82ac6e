"""The ways to copy a table from a database to Parquet."""

import os
from pathlib import Path

from benchmarks import data, peers
from benchmarks.case import OURS, Contender, Job
from tests.services import java

KEY = "l_orderkey"


def prepare(variable: str, scale: float) -> dict[str, object]:
    url = data.server(variable)
    if java.installed():
        data.jdbc_driver(url)
    return inputs(url, data.lineitem_table(url, scale), KEY, data.lineitem_csv(scale))


def inputs(url: str, table: str, key: str, csv: Path) -> dict[str, object]:
    """The peers are told the key and its bounds, which we have to find."""
    with data.connect(url) as connection:
        low, high = connection.exec_driver_sql(f"SELECT min({key}), max({key}) FROM {table}").one()
    return {"url": url, "table": table, "key": key, "lowest": low, "highest": high, "csv": str(csv)}


def ours(job: Job) -> None:
    import etl

    etl.read_sql(job.url, job.table).write_parquet(job.out)


def connectorx(job: Job) -> None:
    import pyarrow.parquet as pq

    pq.write_table(_connectorx(job, "arrow"), f"{job.out}/0.parquet")


def connectorx_stream(job: Job) -> None:
    import pyarrow.parquet as pq

    batches = _connectorx(job, "arrow_stream", batch_size=100_000)
    with pq.ParquetWriter(f"{job.out}/0.parquet", batches.schema) as writer:
        for batch in batches:
            writer.write_batch(batch)


def dlt(job: Job, **how: str) -> None:
    os.environ |= {"RUNTIME__DLTHUB_TELEMETRY": "false", "DLT_DATA_DIR": job.scratch}
    import dlt
    from dlt.sources.sql_database import sql_table

    ranges = {"partition_on": job.key, "partition_num": peers.CORES}
    options = {"conn": peers.plain_url(job.url), **ranges}
    table = sql_table(job.url, job.table, backend="connectorx", backend_kwargs=options)
    pipeline = dlt.pipeline("bench", destination=dlt.destinations.filesystem(job.out))
    pipeline.run(table, loader_file_format="parquet", **how)


def spark(job: Job) -> None:
    with peers.spark(job) as session:
        peers.spark_table(session, job, job.key).write.parquet(peers.uri(job.out))


def dask(job: Job) -> None:
    import dask.dataframe as dd

    pages, limits = max(peers.CORES, int(24 * job.scale)), (job.lowest, job.highest)
    frame = dd.read_sql_table(job.table, job.url, job.key, npartitions=pages, limits=limits)
    # Dask types a column of dates as text, and then cannot write it, unless told to look.
    frame.to_parquet(job.out, schema=None, compute_kwargs=peers.dask_processes(job))


def _connectorx(job: Job, kind: str, **options):
    import connectorx

    Path(job.out).mkdir()
    return connectorx.read_sql(
        peers.plain_url(job.url),
        f"SELECT * FROM {job.table}",
        return_type=kind,
        partition_on=job.key,
        partition_range=(job.lowest, job.highest),
        partition_num=peers.CORES,
        **options,
    )


FASTEST = (
    Contender(OURS, ours),
    Contender("connectorx", connectorx, "connectorx"),
    Contender("connectorx-stream", connectorx_stream, "connectorx"),
)
CONTENDERS = (
    *FASTEST,
    Contender("dlt", dlt, "dlt"),
    Contender("spark", spark, "pyspark", slow=True),
    Contender("dask", dask, "dask", slow=True),
)
