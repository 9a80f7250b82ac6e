"""The least and the greatest text of each group. Arrow's own aggregation would import pandas."""

import numpy as np
import pyarrow as pa

from etl.kernels import kernel
from etl.kernels.instructions import compare
from etl.values.arrays import Vector, offsets_and_bytes, to_arrow


def extreme_texts(ids: Vector, count: int, values: pa.Array, *, greatest: bool) -> pa.Array:
    """Compare text or binary values, none of them NULL, by their bytes."""
    if len(ids) != len(values) or ids.min(initial=0) < 0 or ids.max(initial=-1) >= count:
        raise ValueError("Each value needs the number of one of the groups.")
    best = np.full(count, -1)
    if len(values):
        offsets, content = offsets_and_bytes(values)
        _find_best(np.ascontiguousarray(ids, np.int64), offsets, content, greatest, best)
    return values.take(to_arrow(best, best >= 0))


@kernel
def _find_best(ids: Vector, offsets: Vector, content: Vector, greatest: int, best: Vector) -> None:
    """Note the row of each group's best value."""
    for row in range(len(ids)):
        rival = best[ids[row]]
        if rival >= 0:
            length = offsets[row + 1] - offsets[row]
            other = offsets[rival + 1] - offsets[rival]
            order = compare(content, offsets[row], content, offsets[rival], min(length, other))
            if ((order if order else length - other) > 0) != (greatest != 0):
                continue
        best[ids[row]] = row
