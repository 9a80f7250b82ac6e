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
    from etl.counters import counter as counter
    from etl.dataset import Dataset as Dataset
    from etl.dataset import GroupBy as GroupBy
    from etl.dataset.readers.csv import read_csv as read_csv
    from etl.dataset.readers.files import read_jsonl as read_jsonl
    from etl.dataset.readers.files import read_parquet as read_parquet
    from etl.dataset.readers.files import read_text as read_text
    from etl.dataset.readers.others import concat as concat
    from etl.dataset.readers.others import from_dask as from_dask
    from etl.dataset.readers.others import read as read
    from etl.dataset.readers.sql import read_sql as read_sql
    from etl.dataset.verify import verify as verify
    from etl.dataset.wordcount import wordcount as wordcount
    from etl.engine.run.connect import connect as connect
    from etl.errors import EtlError as EtlError
    from etl.errors import TransientError as TransientError
    from etl.errors import UsageError as UsageError
    from etl.formats.text.sqoop import SqoopText as SqoopText
    from etl.ops.aggregate import Aggregation as Aggregation
    from etl.plan import Plan as Plan
    from etl.result import Result as Result
    from etl.sink import Sink as Sink
    from etl.sink import StatefulSink as StatefulSink
    from etl.source import Source as Source
    from etl.sources.sql.snapshot import snapshot as snapshot

__version__ = "0.1.0"

# A name loads its module on first use, so `etl --help` is quick and a file job skips SQLAlchemy.
_HOMES = {
    "Aggregation": "etl.ops.aggregate",
    "Dataset": "etl.dataset",
    "EtlError": "etl.errors",
    "GroupBy": "etl.dataset",
    "Plan": "etl.plan",
    "Result": "etl.result",
    "Sink": "etl.sink",
    "Source": "etl.source",
    "SqoopText": "etl.formats.text.sqoop",
    "StatefulSink": "etl.sink",
    "TransientError": "etl.errors",
    "UsageError": "etl.errors",
    "concat": "etl.dataset.readers.others",
    "connect": "etl.engine.run.connect",
    "counter": "etl.counters",
    "from_dask": "etl.dataset.readers.others",
    "read": "etl.dataset.readers.others",
    "read_csv": "etl.dataset.readers.csv",
    "read_jsonl": "etl.dataset.readers.files",
    "read_parquet": "etl.dataset.readers.files",
    "read_sql": "etl.dataset.readers.sql",
    "read_text": "etl.dataset.readers.files",
    "snapshot": "etl.sources.sql.snapshot",
    "verify": "etl.dataset.verify",
    "wordcount": "etl.dataset.wordcount",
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
