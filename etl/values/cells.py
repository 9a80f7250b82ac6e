"""Make typed arrays of the spans of text that a reader's kernel has found."""

# In a kernel, NumPy's integers and booleans are the same as Python's.
# mypy: disable-error-code="arg-type, assignment"

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from etl.kernels import kernel
from etl.kernels.instructions import bytes_at, copy, count_ones, load32, store32, store64
from etl.values.plain import (
    PADDING,
    Bytes,
    parse_boolean,
    parse_date,
    parse_decimal,
    parse_float,
    parse_integer,
    parse_timestamp,
)
from etl.values.strings import try_arrow

SMALL_INPUT = 2 << 20
"""Arrow parses this much CSV in about the time that it takes to load the kernels."""

_TEXT, _BOOLEAN, _INTEGER, _FLOAT, _DECIMAL, _DATE, _TIMESTAMP = range(7)
_SCALES = {"s": 0, "ms": 3, "us": 6, "ns": 9}
_WHOLE_DIGITS = 18  # A longer run of digits may be an identifier.
_DECLINED = -1
_STRIPE = 128 << 10
_SHORT = 32
_STRING = pa.string()
_work_so_far = 0


class Cells(NamedTuple):
    """Spans of `text`, as `padded` makes it. A NULL has start 0 and length 0."""

    text: Bytes
    starts: NDArray[np.int32]
    lengths: NDArray[np.int32]


class Target(NamedTuple):
    """The type that a column is to have, and its decimal mark.

    If the type is `inferred`, a float must keep every digit.
    """

    type: pa.DataType = _STRING
    mark: str = "."
    inferred: bool = False


def kernels_pay(work: int) -> bool:
    """Whether this process, with so many more bytes to parse, has had more than `SMALL_INPUT`."""
    global _work_so_far
    _work_so_far += work
    return _work_so_far > SMALL_INPUT


def padded(pieces: Sequence[bytes | memoryview]) -> Bytes:
    """Join bytes between an LF and `PADDING` zeros, as the first half of an array.

    The second half is for values that must be written again, as without their escapes.
    """
    parts = [np.frombuffer(each, np.uint8) for each in (b"\n", *pieces, bytes(PADDING))]
    size = sum(map(len, parts))
    text = np.empty(2 * size, np.uint8)
    np.concatenate(parts, out=text[:size])
    return text


def to_arrays(cells: Cells, columns: Sequence[tuple[int, int, Target]]) -> list[pa.Array]:
    """Convert columns, each given by its first cell and its number of cells.

    A column has its target's type if all its values are plain and fit. Otherwise it is text.
    """
    if not columns:
        return []
    # A plan has the first cell, the count, the parser, and each buffer's address and size.
    plans, made = [], []
    for first, count, target in columns:
        kind, parser = _parser(target)
        is_text = kind is _STRING
        bits = (count + 63) // 64 * 8
        sizes = [bits, 4 * count + 4 if is_text else max(bits, kind.bit_width // 8 * count)]
        if is_text:
            sizes.append(int(cells.lengths[first : first + count].sum()) + PADDING)
        buffers = list(map(pa.allocate_buffer, sizes))
        memory = [n for each in (*buffers[:2], buffers[-1]) for n in (each.address, each.size)]
        plans.append((first, count, *parser, *memory))
        made.append((kind, count, buffers))
    null_counts = np.zeros(len(plans), np.int64)
    _fill_columns(cells, np.array(plans, np.int64), null_counts)

    arrays: list[pa.Array | None] = []
    for (kind, count, buffers), nulls, column in zip(
        made, null_counts.tolist(), columns, strict=True
    ):
        array = None
        if nulls != _DECLINED:
            array = pa.Array.from_buffers(
                kind, count, [buffers[0] if nulls else None, *buffers[1:]], nulls
            )
            if kind is not _STRING and kind != column[2].type:
                array = try_arrow(array, column[2].type)
        arrays.append(array)
    declined = [(*each[:2], Target()) for each, a in zip(columns, arrays, strict=True) if a is None]
    texts = iter(to_arrays(cells, declined))
    return [next(texts) if array is None else array for array in arrays]


def _parser(target: Target) -> tuple[pa.DataType, tuple[int, int, int, int]]:
    """Return the type that the kernel makes for a target, and its parser with three arguments."""
    kind, mark = target.type, ord(target.mark)
    if pa.types.is_integer(kind):
        return pa.int64(), (_INTEGER, 0, 0, 0)
    if pa.types.is_float64(kind):
        return kind, (_FLOAT, mark, target.inferred, 0)
    if pa.types.is_decimal128(kind) and kind.scale >= 0:
        most = kind.scale + _WHOLE_DIGITS if target.inferred else kind.precision
        return kind, (_DECIMAL, mark, min(kind.precision, most), kind.scale)
    if pa.types.is_timestamp(kind):
        return kind, (_TIMESTAMP, _SCALES[kind.unit], bool(kind.tz), 0)
    if pa.types.is_date32(kind):
        return kind, (_DATE, 0, 0, 0)
    return (kind, (_BOOLEAN, 0, 0, 0)) if pa.types.is_boolean(kind) else (_STRING, (_TEXT, 0, 0, 0))


@kernel
def _fill_columns(cells: Cells, plans: NDArray[np.int64], null_counts: NDArray[np.int64]) -> None:
    """Fill the buffers of every column in one call, since a block may have thousands.

    It goes through the text in stripes, each of which stays in the cache for all the columns.
    """
    stripes = len(cells.text) // (2 * _STRIPE) + 1
    for stripe in range(stripes):
        for column in range(len(plans)):
            plan = plans[column]
            count, height = plan[1], (plan[1] // (64 * stripes) + 1) * 64
            first, stop = stripe * height, min((stripe + 1) * height, count)
            if first >= stop or null_counts[column] == _DECLINED:
                continue
            rows = slice(plan[0] + first, plan[0] + stop)
            own = Cells(cells.text, cells.starts[rows], cells.lengths[rows])
            valid, values = bytes_at(plan[6], plan[7]), bytes_at(plan[8], plan[9])
            null_counts[column] += _fill_validity(own.starts, first, valid)
            if plan[2] == _TEXT:
                _fill_text(own, first, values, bytes_at(plan[10], plan[11]))
            elif not _fill_values(own, first, plan[2], plan[3], plan[4], plan[5], values):
                null_counts[column] = _DECLINED


def _fill_validity(starts: NDArray[np.int32], first: int, valid: Bytes) -> int:
    nulls = len(starts)
    for cell in range(0, len(starts), 64):
        bits = 0
        for bit in range(min(64, len(starts) - cell)):
            bits |= np.int64(starts[np.uint64(cell + bit)] != 0) << bit
        store64(valid, first + cell >> 3, bits)
        nulls -= count_ones(bits)
    return nulls


def _fill_text(cells: Cells, first: int, offsets: Bytes, content: Bytes) -> None:
    store32(offsets, 0, 0)
    end = np.int64(load32(offsets, 4 * first))
    for cell in range(len(cells.starts)):
        at, length = cells.starts[cell], cells.lengths[cell]
        if length <= _SHORT:  # Copying too much is quicker than a call that branches by length.
            copy(content, end, cells.text, at, _SHORT)
        else:
            copy(content, end, cells.text, at, length)
        end += length
        store32(offsets, 4 * (first + cell + 1), end)


def _fill_values(
    cells: Cells, first: int, parser: int, a: int, b: int, c: int, values: Bytes
) -> bool:
    """Parse cells into the rows from `first` on. Stop at one that is declined."""
    text, bits = cells.text, 0
    for cell in range(len(cells.starts)):
        row, at = first + cell, np.int64(cells.starts[cell])
        stop = at + cells.lengths[cell]
        # A NULL is parsed too, as an empty span. That is declined, and its value is 0.
        if parser == _INTEGER:
            taken, integer = parse_integer(text, at, stop)
            store64(values, 8 * row, integer)
        elif parser == _FLOAT:
            taken, real = parse_float(text, at, stop, a, b != 0)
            store64(values, 8 * row, np.float64(real).view(np.int64))
        elif parser == _DECIMAL:
            taken, low, high = parse_decimal(text, at, stop, a, b, c)
            store64(values, 16 * row, low)
            store64(values, 16 * row + 8, high)
        elif parser == _DATE:
            taken, days = parse_date(text, at, stop)
            store32(values, 4 * row, days)
        elif parser == _TIMESTAMP:
            taken, ticks = parse_timestamp(text, at, stop, a, b != 0)
            store64(values, 8 * row, ticks)
        else:
            taken, true = parse_boolean(text, at, stop)
            bits = (bits if row & 63 else 0) | np.int64(true) << (row & 63)
            store64(values, row >> 6 << 3, bits)
        if not taken and at:
            return False
    return True
