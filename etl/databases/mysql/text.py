"""Keep drivers from decoding text. MariaDB's may hold surrogates, which they refuse or replace."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from etl.databases.model import Column


def as_bytes(columns: Sequence[Column]) -> list[Column]:
    """Have the server send each text column as its bytes in UTF-8, which are checked later."""
    return [_as_bytes(each) if pa.types.is_string(each.type) else each for each in columns]


def _as_bytes(column: Column) -> Column:
    fetch = f"CONVERT(CONVERT({column.fetch} USING utf8mb4) USING binary)"
    return replace(column, type=pa.binary(), fetch=fetch)
