"""Move SQL tables and big files into HDFS on Dask: every row once, every value exact.

Examples
--------
>>> etl.read_sql("sqlite:///shop.db", "orders").write_parquet("orders").rows
100
"""

import gc
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from etl.aggregate import Aggregation as Aggregation
    from etl.counters import counter as counter
    from etl.dataset import Dataset as Dataset
    from etl.dataset import GroupBy as GroupBy
    from etl.engine.connect import connect as connect
    from etl.engine.result import Result as Result
    from etl.engine.verify import verify as verify
    from etl.errors import EtlError as EtlError
    from etl.errors import TransientError as TransientError
    from etl.errors import UsageError as UsageError
    from etl.jobs import wordcount as wordcount
    from etl.output.formats.sqoop import SqoopText as SqoopText
    from etl.plan import Plan as Plan
    from etl.readers.csv import read_csv as read_csv
    from etl.readers.files import read_jsonl as read_jsonl
    from etl.readers.files import read_parquet as read_parquet
    from etl.readers.files import read_text as read_text
    from etl.readers.others import concat as concat
    from etl.readers.others import from_dask as from_dask
    from etl.readers.others import read as read
    from etl.readers.sql import read_sql as read_sql
    from etl.source import Source as Source
    from etl.sql.snapshot import snapshot as snapshot

__version__ = "0.1.0"

# A name loads its module on first use, so `etl --help` is quick and a file job skips SQLAlchemy.
_HOMES = {
    "Aggregation": "etl.aggregate",
    "Dataset": "etl.dataset",
    "EtlError": "etl.errors",
    "GroupBy": "etl.dataset",
    "Plan": "etl.plan",
    "Result": "etl.engine.result",
    "Source": "etl.source",
    "SqoopText": "etl.output.formats.sqoop",
    "TransientError": "etl.errors",
    "UsageError": "etl.errors",
    "concat": "etl.readers.others",
    "connect": "etl.engine.connect",
    "counter": "etl.counters",
    "from_dask": "etl.readers.others",
    "read": "etl.readers.others",
    "read_csv": "etl.readers.csv",
    "read_jsonl": "etl.readers.files",
    "read_parquet": "etl.readers.files",
    "read_sql": "etl.readers.sql",
    "read_text": "etl.readers.files",
    "snapshot": "etl.sql.snapshot",
    "verify": "etl.engine.verify",
    "wordcount": "etl.jobs",
}

if not TYPE_CHECKING:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'etl' has no attribute {name!r}")
        if collecting := gc.isenabled():
            gc.disable()  # Imports make many objects and little garbage.
        try:
            return getattr(import_module(_HOMES[name]), name)
        finally:
            if collecting:
                gc.enable()

    def __dir__() -> list[str]:
        return [*_HOMES, "__version__"]
