"""Write one task's rows as staged files, and join staged files in order."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pyarrow as pa

from etl.storage.base import WritableStore


@dataclass(frozen=True)
class Piece:
    """A staged file. `folder` is its Hive partition, such as "year=2024/month=1", or ""."""

    name: str
    folder: str
    rows: int
    bytes: int
    checksum: str
