"""Read a batch of lines with Arrow's parser, wherever that is sure to give the exact result."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
from numpy.typing import NDArray

from etl.formats.jsonl.shape import EXACT_IN_FLOAT
from etl.formats.records import Records
from etl.values import parsing
from etl.values.arrays import from_offsets, number, to_arrow, whole
from etl.values.nested import leaf_arrays, leaf_types, map_fields, map_leaves
from etl.values.numbers import significant_digits
from etl.values.spelling import is_bare_in_json

_NUMBER = r"^-?\d+(\.\d+)?([eE][-+]?\d+)?$"
_MAY_UNDERFLOW = {
    pa.float32(): r"[:,\[]\s*-?[\d.]+[eE]-0*([2-9]\d|[1-9]\d\d)|\.0{20}",
    pa.float64(): r"[:,\[]\s*-?[\d.]+[eE]-0*([2-9]\d\d|[1-9]\d{3})|\.0{100}",
}
_FEW_BYTES = 1000  # Python is done with these before Arrow's reader has started.
_SAFE_LENGTH = 15  # A float keeps this many digits of any number that is not tiny.


def read_fast(
    records: Records, schema: pa.Schema, *, other_keys: bool, guessed: bool, trusted: bool = False
) -> pa.Table | None:
    """Read lines as `schema`, or return None to leave them to the exact reader.

    With `other_keys`, keys outside the schema are passed over. If the types are `guessed`, floats
    must keep every digit. Decimals in `trusted` files are known to fit.
    """
    if not schema or len(records.span()) < _FEW_BYTES:
        return None
    lines = pc.ascii_trim(records.strings(), " \t")
    lines = lines.filter(pc.binary_length(lines).cast(pa.bool_()))
    if not pc.all(pc.and_(pc.starts_with(lines, "{"), pc.ends_with(lines, "}"))).as_py():
        return None
    try:
        wire = _retype(pa.struct(schema), _wire_type)
        table = _parse(records, wire, other_keys)
        table.validate()  # Arrow miscounts the items of a list that holds nothing but nulls.
        # Each line holds whole objects, so equal counts mean one object on each.
        if table.num_rows != len(lines):
            return None
        if not trusted and not _decimals_fit(records, table, wire):
            return None
        if not trusted and not _floats_in_range(lines, table, guessed):
            return None
        if guessed and not _floats_exact(records, table):
            return None
        columns = [_restore(whole(table[f.name]), f.type) for f in schema]
    except (ValueError, pa.ArrowException):
        return None
    return pa.Table.from_arrays(columns, schema=schema)


def _parse(records: Records, wire: pa.DataType, other_keys: bool) -> pa.Table:
    data = records.span()
    return pyarrow.json.read_json(
        pa.BufferReader(pa.py_buffer(data)),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
        pyarrow.json.ParseOptions(
            explicit_schema=pa.schema(wire),
            unexpected_field_behavior="ignore" if other_keys else "error",
        ),
    )


def _retype(kind: pa.DataType, leaf: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    return map_fields(pa.field("", kind), lambda field: field.with_type(leaf(field.type))).type


def _wire_type(kind: pa.DataType) -> pa.DataType:
    """Keep a type that JSON spells without quotes, or that Arrow may refuse. Others are text."""
    return kind if is_bare_in_json(kind) or pa.types.is_null(kind) else pa.string()


def _restore(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """Convert the values that were read as text."""
    if array.type == kind:
        return array
    kinds = iter(leaf_types(kind))

    def parsed(leaf: pa.Array) -> pa.Array:
        return leaf if leaf.type == (wanted := next(kinds)) else parsing.parse(leaf, wanted)

    return map_leaves(array, parsed)


def _leaves(table: pa.Table) -> list[pa.Array]:
    return [leaf for column in table.columns for leaf in leaf_arrays(whole(column))]


def _decimals_fit(records: Records, table: pa.Table, wire: pa.DataType) -> bool:
    """Arrow wraps a decimal that is too large. Reading it again as a float shows its size."""
    rough = _retype(wire, lambda kind: pa.float64() if pa.types.is_decimal(kind) else kind)
    if rough == wire:
        return True
    again = _parse(records, rough, other_keys=True)
    for exact, floats in zip(_leaves(table), _leaves(again), strict=True):
        if pa.types.is_decimal(kind := exact.type):
            largest = pc.max(pc.abs(floats)).as_py() or 0
            if largest >= 10.0 ** (kind.precision - kind.scale):
                return False
    return True


def _floats_in_range(lines: pa.Array, table: pa.Table, guessed: bool) -> bool:
    """Arrow reads a number that is too large for its float as infinite, and a tiny one as zero."""
    with_zeros = set()
    for leaf in _leaves(table):
        checked_elsewhere = guessed and pa.types.is_float64(leaf.type)
        if pa.types.is_floating(leaf.type) and not checked_elsewhere:
            if leaf.type not in _MAY_UNDERFLOW or pc.any(pc.is_inf(leaf)).as_py():
                return False
            if pc.min(pc.abs(leaf)).as_py() == 0:
                with_zeros.add(_MAY_UNDERFLOW[leaf.type])
    return not any(pc.any(pc.match_substring_regex(lines, tiny)).as_py() for tiny in with_zeros)


def _floats_exact(records: Records, table: pa.Table) -> bool:
    """Whether no float in the table comes from a number that a float would change."""
    columns = [leaf for leaf in _leaves(table) if pa.types.is_float64(leaf.type)]
    if not columns or not len(texts := _long_numbers(records.span())):
        return True
    floats = texts.cast(pa.float64())
    shortest = floats.cast(pa.string())
    integers = pc.ascii_is_decimal(pc.ascii_ltrim(texts, "-"))
    large = pc.greater_equal(pc.abs(floats), number(float(EXACT_IN_FLOAT)))
    respelled = pc.and_not(pc.not_equal(texts, shortest), integers)
    written, printed = texts.filter(respelled), shortest.filter(respelled)
    changed = pc.not_equal(significant_digits(written), significant_digits(printed))
    suspects = pa.concat_arrays(
        [floats.filter(pc.and_(integers, large)), floats.filter(respelled).filter(changed)]
    )
    return not any(pc.any(pc.is_in(column, suspects)).as_py() for column in columns)


def _long_numbers(data: memoryview) -> pa.Array:
    """Find all that looks like a long or tiny number, inside strings too."""
    codes = np.frombuffer(data, np.uint8)
    if not _may_be_lossy(codes):
        return pa.nulls(0, pa.string())
    # "+,-./0123456789" are neighbours in ASCII. No number lies at either end of a JSON object.
    inside = (codes - np.uint8(ord("+")) <= ord("9") - ord("+")) & (codes != ord(","))
    inside |= codes | 0x20 == ord("e")
    edges = np.flatnonzero(inside[1:] != inside[:-1]) + 1
    starts, ends = edges[0::2], edges[1::2]
    chosen = ends - starts > _SAFE_LENGTH
    minuses = np.flatnonzero(codes == ord("-"))
    exponents = minuses[codes[minuses - 1] | 0x20 == ord("e")]
    chosen[np.searchsorted(ends, exponents)] = True
    spans = from_offsets(pa.string(), np.append(edges, len(data)), data)
    texts = spans.take(to_arrow(2 * np.flatnonzero(chosen)))
    return texts.filter(pc.match_substring_regex(texts, _NUMBER))


def _may_be_lossy(codes: NDArray[np.uint8]) -> bool:
    """Look quickly for 16 digits in a row, or a negative exponent of three."""
    digits = codes - np.uint8(ord(".")) <= ord("9") - ord(".")
    exponents = (codes[:-4] | 0x20 == ord("e")) & (codes[1:-3] == ord("-"))
    if (exponents & digits[2:-2] & digits[3:-1] & digits[4:]).any():
        return True
    for step in (1, 2, 4, 8):
        digits = digits[:-step] & digits[step:]
    return bool(digits.any())
