"""TPC-H's lineitem from MariaDB to Parquet."""

from functools import partial

from benchmarks import checks
from benchmarks.case import Case, Target
from benchmarks.cases import sql_to_parquet

CASE = Case(
    "mariadb",
    "TPC-H lineitem, MariaDB to Parquet",
    partial(sql_to_parquet.prepare, "ETL_MYSQL_URL"),
    checks.lineitem_expected,
    checks.lineitem_found,
    contenders=tuple(each for each in sql_to_parquet.CONTENDERS if each.name != "dlt"),
    targets=(Target(0.9, ("connectorx", "connectorx-stream")),),
    servers=("mariadb",),
)
