"""Read rows, collections and other opaque types as text, within the size of a result's row.

The server counts an LVARCHAR at its declared size, and a cast cuts a longer text without a word.
"""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from etl.databases.informix.types import InformixColumn
from etl.databases.model import Column
from etl.databases.values import parse_text
from etl.errors import EtlError
from etl.values.misfits import require_all

# The limit is 32,767 bytes. The rest is left for a key that is sorted by and not selected.
_ROW_BYTES = 32_000
# For each cast: its own length field, and the column that measures it.
_OVERHEAD = 12
_WIDEST_CHARACTER = 4
_LEAST_ROOM = 64


class Casts:
    """The casts of one statement, which share the room that its other columns leave."""

    def __init__(self, columns: Sequence[Column]) -> None:
        own = [each for each in columns if isinstance(each, InformixColumn)]
        self._opaque = [each for each in own if each.opaque]
        self._columns = columns
        free = _ROW_BYTES - sum(each.width for each in own if not each.opaque)
        self._room = max(_LEAST_ROOM, free // max(1, len(self._opaque)) - _OVERHEAD)

    def _cast(self, column: Column) -> str:
        return f"CAST({column.fetch} AS LVARCHAR({self._room}))"

    def selected(self) -> list[Column]:
        """Return the columns to select: those asked for, and then the length of each cast."""
        values = (
            replace(c, fetch=self._cast(c)) if c in self._opaque else c for c in self._columns
        )
        lengths = (
            Column(each.name, pa.int64(), fetch=f"OCTET_LENGTH({self._cast(each)})")
            for each in self._opaque
        )
        return [*values, *lengths]

    def whole(self, arrays: Sequence[pa.Array]) -> Sequence[pa.Array]:
        """Return the columns that were asked for. Raise if a text may have been cut."""
        asked = len(self._columns)
        for column, lengths in zip(self._opaque, arrays[asked:], strict=True):
            numbers = lengths if lengths.type == pa.int64() else parse_text(lengths, pa.int64())
            require_all(lengths, numbers)
            if (pc.max(numbers).as_py() or 0) > self._room - _WIDEST_CHARACTER:
                raise EtlError(
                    f'Column "{column.name}" has a value of {self._room:,} bytes or more as text, '
                    "which is all the room that the other columns leave in Informix's row of "
                    "32 kB. Pass fewer columns=, or select the value's parts in a query."
                )
        return arrays[:asked]
