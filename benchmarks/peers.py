"""How each engine is set up, the same way for every case."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote, urlsplit

from benchmarks import data
from benchmarks.case import Job
from benchmarks.tpch import LINEITEM
from tests.services import java

CORES = len(os.sched_getaffinity(0))


def plain_url(url: str) -> str:
    """Drop the driver's name from a SQLAlchemy URL."""
    scheme, _, rest = url.partition("://")
    return f"{scheme.partition('+')[0]}://{rest}"


def jdbc(url: str) -> dict[str, str]:
    parts = urlsplit(plain_url(url))
    address = parts.netloc.rpartition("@")[2] + parts.path
    if parts.scheme == "postgresql":
        link = {"url": f"jdbc:postgresql://{address}", "driver": "org.postgresql.Driver"}
    else:  # Spark quotes names rightly only for "jdbc:mysql".
        link = {
            "url": f"jdbc:mysql://{address}?permitMysqlScheme",
            "driver": "org.mariadb.jdbc.Driver",
        }
    return link | {"user": unquote(parts.username or ""), "password": unquote(parts.password or "")}


def uri(path: str) -> str:
    """Keep a JVM from taking a local path for one on the default filesystem."""
    return path if "://" in path else f"file://{path}"


@contextmanager
def spark(job: Job, more: dict[str, str] | None = None) -> Iterator:
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    from pyspark.sql import SparkSession

    settings = {
        "spark.driver.memory": "4g",
        "spark.local.dir": job.scratch,
        "spark.sql.shuffle.partitions": CORES,
        "spark.sql.warehouse.dir": uri(job.scratch),
        "spark.ui.enabled": "false",
        **(more or {}),
    }
    if hasattr(job, "url"):
        settings["spark.driver.extraClassPath"] = str(data.jdbc_driver(job.url))
    with SparkSession.builder.master(f"local[{CORES}]").config(map=settings).getOrCreate() as it:
        yield it


def spark_table(session, job: Job, key: str):
    """Read a table in one key range per core."""
    reader = session.read.format("jdbc").options(**jdbc(job.url), fetchsize=10_000)
    bounds = {"lowerBound": job.lowest, "upperBound": job.highest, "numPartitions": CORES}
    return reader.options(dbtable=job.table, partitionColumn=key, **bounds).load()


def spark_lineitem(session, job: Job):
    """Read the CSV file with its types given, since Spark would read it twice to infer them."""
    types = (f"{name} {'STRING' if 'CHAR' in kind else kind}" for name, kind in LINEITEM.items())
    return session.read.csv(uri(job.csv), schema=", ".join(types), header=True)


def dask_lineitem(job: Job, **options):
    import dask.dataframe as dd

    return dd.read_csv(job.csv, engine="pyarrow", dtype_backend="pyarrow", **options)


def dask_processes(job: Job) -> dict[str, str]:
    """Give work that holds the GIL a process per core, unless there is a cluster."""
    return {} if job.scheduler else {"scheduler": "processes"}


def hadoop(job: Job, main: str, *arguments: str, settings: dict, more: tuple[Path, ...] = ()):
    """Become Hadoop's local runner, with a map task per core."""
    settings = {
        "hadoop.tmp.dir": job.scratch,
        "mapreduce.jobtracker.staging.root.dir": job.scratch,
        "mapreduce.local.map.tasks.maximum": CORES,
        "mapreduce.client.completion.pollinterval": 50,
        **settings,
    }
    path = filter(None, [os.environ.get("HADOOP_CONF_DIR"), java.classpath(), *map(str, more)])
    flags = [f"-D{name}={value}" for name, value in settings.items()]
    jvm = ["java", "-Xmx4g", "-XX:+UseParallelGC", "-cp", ":".join(path)]
    os.execvp("java", [*jvm, main, *flags, *arguments])


def duckdb_to_parquet(job: Job, query: str) -> None:
    import duckdb

    Path(job.out).mkdir()
    with duckdb.connect(config={"preserve_insertion_order": False}) as database:
        database.sql(query.replace("$csv", quoted(job.csv))).write_parquet(f"{job.out}/0.parquet")


def quoted(text: str) -> str:
    return "'{}'".format(text.replace("'", "''"))
