"""TPC-H's lineitem from MySQL 8 to Parquet."""

from dataclasses import replace
from functools import partial

from benchmarks.cases import mariadb, sql_to_parquet

CASE = replace(
    mariadb.CASE,
    name="mysql",
    title="TPC-H lineitem, MySQL 8 to Parquet",
    prepare=partial(sql_to_parquet.prepare, "ETL_MYSQL8_URL"),
    contenders=sql_to_parquet.FASTEST,
    servers=("mysql8",),
)
