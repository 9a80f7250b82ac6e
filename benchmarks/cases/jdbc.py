"""TPC-H's lineitem from PostgreSQL to Parquet, through the JDBC driver that Spark uses."""

from dataclasses import replace

from benchmarks import data, peers
from benchmarks.case import OURS, Contender, Job, Target
from benchmarks.cases import postgres, sql_to_parquet


def ours(job: Job) -> None:
    import etl

    link = peers.jdbc(job.url)
    rows = etl.read_sql(link.pop("url"), job.table, jars=data.jdbc_driver(job.url), **link)
    rows.write_parquet(job.out)


CASE = replace(
    postgres.CASE,
    name="jdbc",
    title="TPC-H lineitem, PostgreSQL over JDBC to Parquet",
    contenders=(
        Contender(OURS, ours),
        Contender("spark", sql_to_parquet.spark, "pyspark", slow=True),
    ),
    targets=(Target(1.0, ("spark",)),),
)
