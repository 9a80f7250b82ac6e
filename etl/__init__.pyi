# The public names. `__init__.py` reads this list, and so do type checkers.

from .counters import counter as counter
from .dataset import Dataset as Dataset
from .dataset import GroupBy as GroupBy
from .dataset.compact import compact as compact
from .dataset.history import history as history
from .dataset.readers.csv import read_csv as read_csv
from .dataset.readers.files import read_jsonl as read_jsonl
from .dataset.readers.files import read_parquet as read_parquet
from .dataset.readers.files import read_text as read_text
from .dataset.readers.hadoop import read_avro as read_avro
from .dataset.readers.hadoop import read_orc as read_orc
from .dataset.readers.hadoop import read_sequencefile as read_sequencefile
from .dataset.readers.hive import read_hive as read_hive
from .dataset.readers.iceberg import read_iceberg as read_iceberg
from .dataset.readers.others import concat as concat
from .dataset.readers.others import from_dask as from_dask
from .dataset.readers.others import read as read
from .dataset.readers.sql import read_sql as read_sql
from .dataset.readers.vendors import read_excel as read_excel
from .dataset.readers.vendors import read_fixed_width as read_fixed_width
from .dataset.readers.vendors import read_json as read_json
from .dataset.verify import verify as verify
from .dataset.wordcount import wordcount as wordcount
from .engine.run.connect import connect as connect
from .errors import CheckError as CheckError
from .errors import EtlError as EtlError
from .errors import TransientError as TransientError
from .errors import UsageError as UsageError
from .formats.text.sqoop import SqoopText as SqoopText
from .ops.aggregate import Aggregation as Aggregation
from .plan import Plan as Plan
from .result import Result as Result
from .sink import Sink as Sink
from .sink import StatefulSink as StatefulSink
from .source import Source as Source
from .sources.sql.snapshot import snapshot as snapshot
from .sync.file import sync as sync
from .sync.report import SyncError as SyncError
from .sync.report import SyncResult as SyncResult

__version__: str
