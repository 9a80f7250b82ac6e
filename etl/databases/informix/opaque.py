"""Read rows, collections and other opaque types as text, within the size of a result's row.

The server counts an LVARCHAR at its declared size, and a cast cuts a longer text without a word.
"""

from contextlib import closing
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from etl.databases.informix.types import InformixColumn, finish
from etl.databases.model import Batches, Column
from etl.databases.transport import Reading, Transport
from etl.databases.values import parse_text
from etl.errors import EtlError
from etl.values.misfits import require_all

# The limit is 32,767 bytes. The rest is left for a key that is sorted by and not selected.
_ROW_BYTES = 32_000
# For each cast: its own length field, and the column that measures it.
_OVERHEAD = 12
_WIDEST_CHARACTER = 4
_LEAST_ROOM = 64


def read(reading: Reading, transport: Transport) -> Batches:
    """Read with casts that share the room which the other columns leave, and measure each."""
    asked = reading.columns
    own = [each for each in asked if isinstance(each, InformixColumn)]
    opaque: list[Column] = [each for each in own if each.opaque]
    free = _ROW_BYTES - sum(each.width for each in own if not each.opaque)
    room = max(_LEAST_ROOM, free // max(1, len(opaque)) - _OVERHEAD)
    casts = {each: f"CAST({each.fetch} AS LVARCHAR({room}))" for each in opaque}
    selected = [replace(each, fetch=casts.get(each, each.fetch)) for each in asked]
    selected += [Column(c.name, pa.int64(), fetch=f"OCTET_LENGTH({casts[c]})") for c in opaque]
    with closing(transport.read(replace(reading, columns=selected))) as batches:
        for arrays in batches:
            for column, lengths in zip(opaque, arrays[len(asked) :], strict=True):
                _require_whole(column, lengths, room)
            yield list(map(finish, arrays[: len(asked)], asked))


def _require_whole(column: Column, lengths: pa.Array, room: int) -> None:
    """Raise if a text may have been cut."""
    numbers = lengths if lengths.type == pa.int64() else parse_text(lengths, pa.int64())
    require_all(lengths, numbers)
    if (pc.max(numbers).as_py() or 0) > room - _WIDEST_CHARACTER:
        raise EtlError(
            f'Column "{column.name}" has a value of {room:,} bytes or more as text, '
            "which is all the room that the other columns leave in Informix's row of "
            "32 kB. Pass fewer columns=, or select the value's parts in a query."
        )
