"""Cut batches of lines by what they decode to. A key takes room even in the rows that lack it."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from etl.errors import EtlError
from etl.formats.records import Records
from etl.values.batches import BATCH_BYTES, BATCH_ROWS, row_bytes, slot_bytes
from etl.values.nested import children

_MOST_BYTES = 4 * BATCH_BYTES  # Only very wide rows reach it, and each column costs time per batch.
_SPLIT_BYTES = 256 << 20
_SPARSE = 8
_ALWAYS_READ = 64 << 20
_SMALL_ITEM = 32  # bytes. The shortest item, `{},`, then grows no more than tenfold.


def cut_batch(
    records: Records, schema: pa.Schema, path: str, max_record_size: int, error: type[EtlError]
) -> Iterator[Records]:
    """Yield the lines in order, in batches that are never empty.

    It estimates their memory as `schema`, apart from their text, and raises `error` for a line
    that would take more than the limit.
    """
    limit = max(max_record_size, _ALWAYS_READ)
    items = list(_item_bytes(schema.types))
    sizes = np.full(len(records), row_bytes(schema))
    if (item := max(items, default=0)) > _SMALL_ITEM:
        sizes += sum(items) + item * _later_items(records)
    if sizes[largest := sizes.argmax()] > limit:
        raise error(
            f"{path}, byte {records.offsets[largest]}: the record's lists of objects would "
            f"take {sizes[largest]:,} bytes, as each object gets every key of the others. The "
            f"limit is {limit:,}. Read that column as JSON text, with pa.string() in "
            "schema=, or raise max_record_size."
        )
    ends = np.cumsum(sizes)
    start = 0
    while start < len(records):
        budget = _MOST_BYTES + (ends[start - 1] if start else 0)
        fitting = int(np.searchsorted(ends, budget, side="right"))
        stop = min(max(fitting, start + 1), start + BATCH_ROWS)
        yield records.pick(slice(start, stop))
        start = stop


def is_sparse(schema: pa.Schema, line_bytes: float) -> bool:
    """Whether lines of this length lack so many of the keys that their rows are mostly NULL."""
    return row_bytes(schema) > _SPARSE * line_bytes


def largest_split(schema: pa.Schema, line_bytes: float) -> int | None:
    """Bound the splits of sparse lines, since the footer of a Parquet part stays in memory."""
    if not is_sparse(schema, line_bytes):
        return None
    return max(1, int(_SPLIT_BYTES / row_bytes(schema) * line_bytes))


def _item_bytes(kinds: Iterable[pa.DataType]) -> Iterator[int]:
    """Yield the size of an item of each list and map, at any depth."""
    for kind in kinds:
        inner = [child.type for child in children(kind)]
        if not pa.types.is_struct(kind):
            yield from map(slot_bytes, inner)
        yield from _item_bytes(inner)


def _later_items(records: Records) -> NDArray[np.int64]:
    """Count the objects and nulls that follow a comma in each line, as in `[{}, {}, null]`."""
    codes = np.frombuffer(records.span(), np.uint8)
    places = np.flatnonzero((codes[2:] == ord("{")) | (codes[2:] == ord("n"))) + 2
    spaced = (codes[places - 1] <= ord(" ")) & (codes[places - 2] != ord(":"))
    places = places[spaced | (codes[places - 1] == ord(","))]
    # Only "nu" can begin a null, and few words in a string begin so.
    following = codes[np.minimum(places + 1, len(codes) - 1)]
    places = places[(codes[places] == ord("{")) | (following == ord("u"))]
    return np.diff(np.searchsorted(places + records.starts[0], records.ends), prepend=0)
