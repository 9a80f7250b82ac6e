"""TPC-H's lineitem from PostgreSQL to a new Iceberg table."""

from pathlib import Path

from benchmarks import checks, data, peers
from benchmarks.case import OURS, Case, Contender, Job, Target
from benchmarks.cases import sql_to_parquet
from benchmarks.tpch import LINEITEM
from tests.services import java

RUNTIME = "org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:1.12.0"
FOLDER = "etl-parquet"


def prepare(scale: float) -> dict[str, object]:
    runtime = str(data.jar(RUNTIME)) if java.installed() else None
    return sql_to_parquet.prepare("ETL_POSTGRES_URL", scale) | {"runtime": runtime}


def ours(job: Job) -> None:
    import etl

    etl.read_sql(job.url, job.table).write_iceberg("tpch.lineitem", warehouse=job.out)


def dlt(job: Job) -> None:
    sql_to_parquet.dlt(job, table_format="iceberg")


def spark(job: Job) -> None:
    settings = {
        "spark.jars": job.runtime,
        "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.lake.type": "hadoop",
        "spark.sql.catalog.lake.warehouse": peers.uri(job.out),
    }
    with peers.spark(job, settings) as session:
        table = peers.spark_table(session, job, job.key).writeTo("lake.tpch.lineitem")
        # Its default, zstd, would cost it time that the others do not spend.
        table.tableProperty("write.parquet.compression-codec", "snappy").create()


def found(job: Job) -> list[tuple]:
    """Sum up the files that the table's last snapshot has, or else the folder of parts."""
    from pyiceberg.table import StaticTable

    if Path(job.out, "_SUCCESS").exists():
        return checks.lineitem_found(job)
    latest = max(Path(job.out).rglob("*.metadata.json"), key=lambda path: path.name)
    tasks = StaticTable.from_metadata(str(latest)).scan().plan_files()
    paths = (task.file.file_path.removeprefix("file://") for task in tasks)
    files = ", ".join(map(peers.quoted, paths))
    return checks.fingerprint(job, f"read_parquet([{files}])", LINEITEM)


CASE = Case(
    "iceberg",
    "TPC-H lineitem, PostgreSQL to Iceberg",
    prepare,
    checks.lineitem_expected,
    found,
    contenders=(
        Contender(OURS, ours),
        Contender(FOLDER, sql_to_parquet.ours),
        Contender("dlt", dlt, "dlt"),
        # Iceberg has no runtime for a later Spark.
        Contender("spark", spark, "pyspark", slow=True, requirements=("pyspark==4.1.4",)),
    ),
    targets=(Target(1.15, (FOLDER,)), Target(0.5, ("spark",)), Target(0.5, ("dlt",))),
    servers=("postgres",),
)
