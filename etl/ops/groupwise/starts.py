"""Find where the groups of sorted rows begin."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.values.arrays import Vector, is_true, present


def changes(columns: Iterable[pa.Array], length: int) -> Vector:
    """Flag the first row, and each that differs from the one before it in a column of `Keys`."""
    flags: Vector = np.arange(length) == 0
    for column in columns if length > 1 else ():
        valid = present(column)
        flags[1:] |= is_true(pc.not_equal(column[1:], column[:-1])) | (valid[1:] != valid[:-1])
        if flags.all():
            break
    return flags


def places_after(starts: Vector) -> Vector:
    """Count, for each row, how far it is from the last row that is flagged."""
    rows = np.arange(len(starts))
    return rows - np.maximum.accumulate(rows * starts)
