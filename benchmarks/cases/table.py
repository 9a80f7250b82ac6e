"""A million-row PostgreSQL table to text on HDFS."""

import os
from functools import partial
from pathlib import Path

from benchmarks import data, peers
from benchmarks.case import OURS, Case, Contender, Job, Target
from tests.services import java
from tests.services.daemon import run


def prepare(scale: float) -> dict[str, object]:
    url = data.server("ETL_POSTGRES_URL")
    if java.installed():
        data.jdbc_driver(url)
        compiled()
    table, hdfs = data.cells_table(url, scale), data.server("ETL_HDFS_URL")
    return {
        "url": url,
        "table": table,
        "lowest": 1,
        "highest": data.cell_rows(scale),
        "root": f"{hdfs}/tmp",
    }


def compiled() -> Path:
    source = Path(__file__).with_name("TableToText.java")

    def make(folder: Path) -> None:
        run(["javac", "-proc:none", "-cp", java.classpath(), "-d", folder, source])

    return data.kept(f"table-to-text-{source.stat().st_mtime_ns}", make)


def ours(job: Job, **paging: object) -> None:
    import etl

    etl.read_sql(job.url, job.table, columns=["int_id"], **paging).write_text(job.out)


def ours_to_local_disk(job: Job) -> None:
    ours(Job(**vars(job) | {"out": f"{job.scratch}/out"}))


def hadoop(job: Job) -> None:
    link = peers.jdbc(job.url)
    os.environ["JDBC_PASSWORD"] = link["password"]
    settings = {
        "mapreduce.jdbc.driver.class": link["driver"],
        "mapreduce.jdbc.url": f"{link['url']}?defaultRowFetchSize=10000",
        "mapreduce.jdbc.username": link["user"],
        "mapreduce.job.maps": peers.CORES,
    }
    more = (compiled(), data.jdbc_driver(job.url))
    peers.hadoop(job, "TableToText", job.table, job.out, settings=settings, more=more)


def spark(job: Job) -> None:
    with peers.spark(job) as session:
        ids = peers.spark_table(session, job, "int_id").select("int_id")
        ids.write.csv(job.out)


def dask(job: Job) -> None:
    import dask.dataframe as dd

    pages, limits = peers.CORES, (job.lowest, job.highest)
    ids = dd.read_sql_table(
        job.table, job.url, "int_id", columns=["int_id"], npartitions=pages, limits=limits
    )
    ids.to_csv(f"{job.out}/part-*", header=False, columns=[])


def expected(job: Job) -> int:
    return hash(tuple(range(job.lowest, job.highest + 1)))


def found(job: Job) -> int:
    from hdfs_native import Client

    if (local := Path(job.scratch, "out")).exists():
        parts = [part.read_bytes() for part in local.glob("part-*")]
    else:
        scheme, _, host, path = job.out.split("/", 3)
        client = Client(f"{scheme}//{host}")
        parts = [client.read(part.path).read() for part in client.glob_status(f"/{path}/part-*")]
    return hash(tuple(sorted(map(int, b"".join(parts).splitlines()))))


CASE = Case(
    "table",
    "A million-row PostgreSQL table to text on HDFS",
    prepare,
    expected,
    found,
    contenders=(
        Contender(OURS, ours),
        Contender("hadoop", hadoop, "hadoop"),
        Contender("spark", spark, "pyspark", slow=True),
        Contender("dask", dask, "dask"),
        Contender("etl-small-pages", partial(ours, rows_per_split=50_000)),
        Contender("etl-offset-paging", partial(ours, rows_per_split=50_000, paging="offset")),
        Contender("etl-local-disk", ours_to_local_disk),
    ),
    targets=(Target(0.4, ("hadoop", "spark", "dask")),),
    servers=("postgres", "hdfs"),
)
