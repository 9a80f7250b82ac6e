"""Text of up to eight bytes as integers, which group several times faster. Most words and codes
are that short.
"""

import numpy as np
import pyarrow as pa

from etl.aggregate.arrays import (
    from_offsets,
    offsets_and_bytes,
    offsets_of,
    to_arrow,
    to_flags,
    to_numpy,
    whole,
)

_MASKS = np.array([(1 << 8 * length) - 1 for length in range(9)], np.uint64)


def separate(rows: pa.Table) -> tuple[pa.Table, pa.Table]:
    """Part the rows whose first column is short, with that column packed, from the others."""
    key = whole(rows.column(0))
    offsets, content = offsets_and_bytes(key)
    lengths = np.diff(offsets)
    short = lengths <= 8
    if key.null_count:
        short &= to_flags(key.is_valid())
    if not content.all():
        # A final zero byte could not be told from padding.
        short &= (content[offsets[1:] - 1] != 0) | (lengths == 0)
    padded = np.concatenate([content, np.zeros(8, np.uint8)])
    from_each_byte = np.ndarray(len(content) + 1, "<u8", padded, strides=(1,))
    packed = from_each_byte[offsets[:-1].astype(np.intp)]
    packed &= _MASKS.take(lengths, mode="clip")
    numbered = rows.set_column(0, rows.field(0).name, to_arrow(packed))
    return numbered.filter(to_arrow(short)), rows.take(to_arrow(np.flatnonzero(~short)))


def unpack(table: pa.Table, kind: pa.DataType) -> pa.Table:
    """Turn the packed first column back into text or binary."""
    packed = to_numpy(whole(table.column(0)), np.uint64)
    lengths = np.searchsorted(_MASKS, packed)
    used = (_MASKS & 0x0101010101010101).take(lengths).view(bool)
    content = to_numpy(to_arrow(packed.view(np.uint8)).filter(to_arrow(used)), np.uint8)
    return table.set_column(
        0, table.field(0).name, from_offsets(kind, offsets_of(lengths), content)
    )
