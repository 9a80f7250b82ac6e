"""What a manifest says of a data file's columns, by which readers skip the file."""

import re
import struct
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from etl.iceberg.types import field_id, members
from etl.sinks.iceberg.field_ids import by_id, column_at, paths

MODES = "write.metadata.metrics."
"""Starts the table properties that say how much to record."""

_USUAL_MODE = "truncate(16)"
_FIRST_SURROGATE, _AFTER_SURROGATES = 0xD800, 0xE000


@dataclass(frozen=True)
class Metrics:
    """These have the names of the manifest's fields, and go by field id."""

    split_offsets: list[int]
    column_sizes: dict[int, int] = field(default_factory=dict)
    value_counts: dict[int, int] = field(default_factory=dict)
    null_value_counts: dict[int, int] = field(default_factory=dict)
    nan_value_counts: dict[int, int] = field(default_factory=dict)
    lower_bounds: dict[int, bytes] = field(default_factory=dict)
    upper_bounds: dict[int, bytes] = field(default_factory=dict)


class NanCounter:
    """Counts the NaNs of each column of floats, which Parquet's footer does not."""

    def __init__(self, schema: pa.Schema) -> None:
        fields = by_id(schema)
        self._paths = {
            n: p for n, p in paths(schema).items() if pa.types.is_floating(fields[n].type)
        }
        self.counts = Counter(dict.fromkeys(self._paths, 0))

    def add(self, table: pa.Table) -> None:
        for number, path in self._paths.items():
            self.counts[number] += pc.sum(pc.is_nan(column_at(table, path))).as_py() or 0


def measured(
    footer: pq.FileMetaData, schema: pa.Schema, nans: Mapping[int, int], modes: Mapping[str, str]
) -> Metrics:
    """Sum up a file's row groups. Values in lists and maps have only a size."""
    groups = [footer.row_group(index) for index in range(footer.num_row_groups)]
    firsts = (group.column(0) for group in groups)
    metrics = Metrics([each.dictionary_page_offset or each.data_page_offset for each in firsts])
    unrepeated = paths(schema)
    for index, leaf in enumerate(_leaves(schema)):
        number, chunks = field_id(leaf), [group.column(index) for group in groups]
        metrics.column_sizes[number] = sum(chunk.total_compressed_size for chunk in chunks)
        own = f"{MODES}column.{'.'.join(unrepeated.get(number, ()))}"
        mode = modes.get(own, modes.get(f"{MODES}default", _USUAL_MODE)).strip().lower()
        statistics = [chunk.statistics for chunk in chunks]
        if number not in unrepeated or mode == "none" or any(s is None for s in statistics):
            continue
        metrics.value_counts[number] = footer.num_rows
        metrics.null_value_counts[number] = sum(each.null_count for each in statistics)
        if number in nans:
            metrics.nan_value_counts[number] = nans[number]
        filled = [each for each in statistics if each.num_values]
        # A row group lacks bounds if a value is very long, or if all are NaN.
        if mode != "counts" and filled and all(each.has_min_max for each in filled):
            length = re.search(r"\d+", mode)
            lower, upper = _bounds(leaf.type, filled, int(length[0]) if length else sys.maxsize)
            metrics.lower_bounds[number] = lower
            if upper is not None:
                metrics.upper_bounds[number] = upper
    return metrics


def _leaves(fields: Iterable[pa.Field]) -> Iterator[pa.Field]:
    for each in fields:
        yield from _leaves(inner) if (inner := members(each.type)) else [each]


def _bounds(
    type_: pa.DataType, statistics: list[pq.Statistics], length: int
) -> tuple[bytes, bytes | None]:
    """Serialize the extremes as Iceberg does. Text and bytes are cut to a `length`."""
    extremes = [value for each in statistics for value in (each.min_raw, each.max_raw)]
    if is_decimal := pa.types.is_decimal(type_):
        extremes = [int.from_bytes(v, signed=True) if isinstance(v, bytes) else v for v in extremes]
    # Parquet gives -0.0 as a lower bound and 0.0 as an upper, which compare equal here.
    lower, upper = min(extremes[::2]), max(extremes[1::2])
    if is_decimal:
        return _shortest(lower), _shortest(upper)
    if type_ == pa.string():
        above = _cut_upwards(list(map(ord, upper.decode())), length, sys.maxunicode)
        text = None if above is None else "".join(map(chr, above)).encode()
        return lower.decode()[:length].encode(), text
    if type_ == pa.binary():
        above = _cut_upwards(list(upper), length, 0xFF)
        return lower[:length], None if above is None else bytes(above)
    if isinstance(lower, bytes):
        return lower, upper
    code = _struct_code(type_, max(type_.bit_width // 8, 1))
    return struct.pack(code, lower), struct.pack(code, upper)


def _struct_code(type_: pa.DataType, size: int) -> str:
    return (
        "<" + ({4: "f", 8: "d"} if pa.types.is_floating(type_) else {1: "?", 4: "i", 8: "q"})[size]
    )


def _shortest(number: int) -> bytes:
    return number.to_bytes(max(number, ~number).bit_length() // 8 + 1, signed=True)


def _cut_upwards(codes: list[int], length: int, highest: int) -> list[int] | None:
    """Return at most `length` codes that sort no lower than `codes`, if there are any."""
    if len(codes) <= length:
        return codes
    for place in reversed(range(length)):
        if (code := codes[place] + 1) <= highest:
            return [*codes[:place], _AFTER_SURROGATES if code == _FIRST_SURROGATE else code]
    return None


def bound_value(type_: pa.DataType, bound: bytes) -> Any:
    """Read a bound back: a time as an integer, and text as its bytes, which sort alike.

    The file may be from before a promotion of the type, so the bound's own size counts.
    """
    if pa.types.is_decimal(type_):
        return Decimal(f"{int.from_bytes(bound, signed=True)}e-{type_.scale}")
    if pa.types.is_primitive(type_) and not pa.types.is_fixed_size_binary(type_):
        return struct.unpack(_struct_code(type_, len(bound)), bound)[0]
    return bound
