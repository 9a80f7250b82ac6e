"""Every case, by name, with the module that defines it as `CASE`."""

from importlib import import_module

from benchmarks.case import Case

TPCH = ("tpch1", "tpch3", "tpch5", "tpch10", "tpch18")
TABLES = ("mixed", "wide", "shuffled")
WRITES = ("to-postgres", "to-mariadb")
NAMES = (
    "table",
    "wordcount",
    "vocabulary",
    "postgres",
    *TABLES,
    "iceberg",
    "mariadb",
    "mysql",
    "jdbc",
    "incremental",
    *WRITES,
    "groupby",
    "convert",
    "query1",
    *TPCH,
)


def load(name: str) -> Case:
    if name in TPCH:
        return import_module("benchmarks.tpch_queries").case(int(name.removeprefix("tpch")))
    if name in WRITES:
        return import_module(f"{__name__}.parquet_to_sql").case(name)
    if name in TABLES:
        return import_module(f"{__name__}.postgres_tables").case(name)
    return import_module(f"{__name__}.{name}").CASE
