"""How a conversion reports the values that it cannot keep.

Each conversion is written once, and gives NULL for such a value. Its strict form looks for the new
NULLs, so one pass finds any number of bad values. `misfit_rows` serves the conversions that can
only refuse a whole column.
"""

from collections.abc import Callable
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from etl.values.arrays import present
from etl.values.batches import in_halves
from etl.values.spelling import UnwritableError, is_binary, is_text, plain, to_text

_SHOWN = 60


class MisfitError(ValueError):
    """A value, or a whole type, has no place in another type. The caller names the column."""


def require_all(values: pa.Array, converted: pa.Array) -> pa.Array:
    """Return the converted values, or raise for the first one that became NULL."""
    if count_misfits(values, converted):
        raise MisfitError(f"{first_misfit(values, converted)} does not fit {converted.type}")
    return converted


def count_misfits(values: pa.Array, converted: pa.Array) -> int:
    """Count the values that became NULL."""
    return _count_nulls(converted) - _count_nulls(values)


def _count_nulls(values: pa.Array) -> int:
    encoded = pa.types.is_dictionary(values.type) or pa.types.is_run_end_encoded(values.type)
    return int(values.is_null().true_count if encoded else values.null_count)


def first_misfit(values: pa.Array, converted: pa.Array) -> str:
    """Quote the first value that became NULL, for a message."""
    row = int((present(values) & ~present(converted)).argmax())
    value = plain(values.slice(row, 1))
    if is_binary(value.type):
        return repr(value[0].as_py()[:_SHOWN])
    try:
        text = value if is_text(value.type) else to_text(value)
    except UnwritableError:
        return f"a value of type {value.type}"
    shown = text.cast(pa.binary())[0].as_py().decode(errors="backslashreplace")
    return f'"{shown}"' if len(shown) <= _SHOWN else f'"{shown[: _SHOWN - 3]}..."'


def misfit_rows(values: pa.Array, convert: Callable[[pa.Array], object], every: bool) -> list[int]:
    """Find `every` row, or else the first, for whose value `convert` gives None."""
    most = None if every else 1
    refused = (run for run, outcome in in_halves(values.unique(), convert) if outcome is None)
    bad = pa.concat_arrays([values[:0], *islice(refused, most)])
    return list(pc.indices_nonzero(pc.is_in(values, bad))[:most].to_pylist())
