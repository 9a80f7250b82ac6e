"""TPC-H's lineitem from Parquet into a new table of PostgreSQL or MariaDB."""

from functools import partial

from benchmarks import data, peers
from benchmarks.case import OURS, Case, Contender, Job, Target
from benchmarks.cases import postgres
from benchmarks.tpch import LINEITEM
from tests.services import java

TABLE = "bench_written"


def prepare(variable: str, scale: float) -> dict[str, object]:
    url = data.server(variable)
    if java.installed():
        data.jdbc_driver(url)
    inputs = {"url": url, "parquet": str(data.tpch_parquet(scale) / "lineitem.parquet")}
    drop(Job(**inputs))
    return inputs


def _summary(table: str) -> str:
    """Write SQL that all three engines run. Each sum is weighed by another column of its row."""
    measures = {"CHAR": "length({})", "VARCHAR": "length({})", "DATE": "extract(day FROM {})"}
    terms = (measures.get(kind.partition("(")[0], "{}").format(n) for n, kind in LINEITEM.items())
    return f"SELECT count(*), {', '.join(f'sum({t} * l_linenumber)' for t in terms)} FROM {table}"


def expected(job: Job) -> tuple:
    import duckdb

    return duckdb.sql(_summary(peers.quoted(job.parquet))).fetchall()[0]


def found(job: Job) -> tuple:
    with data.connect(job.url) as connection:
        return tuple(connection.exec_driver_sql(_summary(TABLE)).one())


def drop(job: Job) -> None:
    with data.connect(job.url) as connection:
        connection.exec_driver_sql(f"DROP TABLE IF EXISTS {TABLE}")


def ours(job: Job) -> None:
    import etl

    etl.read_parquet(job.parquet).write_sql(job.url, TABLE)


def adbc(job: Job) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq
    from adbc_driver_postgresql import dbapi

    file = pq.ParquetFile(job.parquet)
    batches = pa.RecordBatchReader.from_batches(file.schema_arrow, file.iter_batches())
    with dbapi.connect(peers.plain_url(job.url)) as connection, connection.cursor() as cursor:
        cursor.adbc_ingest(TABLE, batches, mode="create")
        connection.commit()


def duckdb(job: Job) -> None:
    with postgres.attached(job, "TYPE postgres") as database:
        database.execute(f"CREATE TABLE server.{TABLE} AS FROM {peers.quoted(job.parquet)}")


def spark(job: Job) -> None:
    # Each driver reads its own setting, which makes one statement of many rows.
    batching = {"reWriteBatchedInserts": "true", "useBulkStmts": "true", "batchsize": 10_000}
    with peers.spark(job) as session:
        rows = session.read.parquet(peers.uri(job.parquet))
        rows.write.format("jdbc").options(**peers.jdbc(job.url), **batching, dbtable=TABLE).save()


def case(name: str) -> Case:
    contenders = (Contender(OURS, ours), Contender("spark", spark, "pyspark", slow=True))
    targets = (Target(0.5, ("spark",)),)
    server, title, variable = "mariadb", "MariaDB", "ETL_MYSQL_URL"
    if name == "to-postgres":
        server, title, variable = "postgres", "PostgreSQL", "ETL_POSTGRES_URL"
        contenders += (
            Contender("adbc", adbc, "adbc-driver-postgresql"),
            Contender("duckdb", duckdb, "duckdb", requirements=postgres.DUCKDB.requirements),
        )
        targets += (Target(1.0, ("adbc", "duckdb")),)
    return Case(
        name,
        f"TPC-H lineitem, Parquet to a new {title} table",
        partial(prepare, variable),
        expected,
        found,
        contenders,
        targets,
        (server,),
        clear=drop,
    )
