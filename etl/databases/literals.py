"""The spellings that only databases use. The rest of their text goes straight to the parser."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.values import octets, times
from etl.values.arrays import (
    from_offsets,
    is_true,
    offsets_and_bytes,
    only,
    present,
    to_numpy,
)
from etl.values.casting import all_in_each, build_lists
from etl.values.parsing import parse_or_null, parse_usual
from etl.values.strings import literal


def read(text: pa.Array, type_: pa.DataType) -> pa.Array:
    """Parse a server's text, which may come as bytes, with NULL for what the type cannot hold."""
    text = octets.utf8(text)
    if pa.types.is_string(type_):
        return text
    if pa.types.is_binary(type_):
        return octets.from_hex(pc.binary_replace_slice(text, 0, len(r"\x"), ""))
    if pa.types.is_list(type_):
        return _from_array_literal(text, type_)
    if pa.types.is_timestamp(type_) and type_.tz in times.UTC:
        return times.within_calendar(_instants(text, type_))
    parsed = parse_or_null(text, type_)
    dated = pa.types.is_date(type_) or pa.types.is_timestamp(type_)
    return times.within_calendar(parsed) if dated else parsed


def _instants(text: pa.Array, type_: pa.DataType) -> pa.Array:
    """Sessions run in UTC, and MySQL does not repeat that in each value."""
    if (zoned := parse_usual(text, type_)) is not None:
        return zoned
    bare = parse_or_null(text, pa.timestamp(type_.unit)).view(type_)
    if bare.null_count == text.null_count:
        return bare
    return pc.coalesce(bare, parse_or_null(text, type_))


def _from_array_literal(text: pa.Array, type_: pa.DataType) -> pa.Array:
    """Parse PostgreSQL's {1,NULL,"a,b"}, with one dimension that starts at 1."""
    odd = pc.match_substring_regex(text, r"^(\{\{|[^{]|$)")
    valid = is_true(pc.and_not(pc.ends_with(text, "}"), odd))
    # UTF-8 never holds these three bytes, so they can stand in for an escaped backslash,
    # an escaped quote, and a comma between elements.
    inner = pc.binary_slice(only(text, valid).view(pa.binary()), 1, -1)
    inner = pc.replace_substring(pc.replace_substring(inner, b"\\\\", b"\xfd"), b'\\"', b"\xfe")
    ends, data = offsets_and_bytes(inner)
    chars = data.copy()
    chars[(chars == ord(",")) & ~np.logical_xor.accumulate(chars == ord('"'))] = 0xFF
    marked = only(from_offsets(pa.binary(), ends, chars), np.diff(ends) > 0)
    lists = pc.split_pattern(marked, b"\xff")
    null = literal("NULL").cast(pa.binary())
    items = only(lists.values, is_true(pc.not_equal(lists.values, null)))
    for old, new in ((b'"', b""), (b"\xfe", b'"'), (b"\xfd", b"\\")):
        items = pc.replace_substring(items, old, new)
    offsets, parsed = to_numpy(lists.offsets, np.int32), read(items, type_.value_type)
    valid &= all_in_each(present(parsed) | ~present(items), offsets)
    return only(build_lists(type_, offsets, parsed, np.ones(len(text), bool)), valid)
