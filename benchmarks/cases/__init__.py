"""Every case, by name, with the module that defines it as `CASE`."""

from importlib import import_module

from benchmarks.case import Case

NAMES = (
    "table",
    "wordcount",
    "postgres",
    "mariadb",
    "jdbc",
    "incremental",
    "groupby",
    "convert",
    "query1",
)


def load(name: str) -> Case:
    return import_module(f"{__name__}.{name}").CASE
