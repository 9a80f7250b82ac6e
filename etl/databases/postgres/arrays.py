"""The text of PostgreSQL's arrays."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.databases.values import parse_text
from etl.values.arrays import from_offsets, is_true, offsets_and_bytes, only, present, to_numpy
from etl.values.casting import all_in_each, build_lists
from etl.values.strings import literal


def parse(text: pa.Array, type_: pa.DataType) -> pa.Array:
    """Parse {1,NULL,"a,b"}, with one dimension that starts at 1."""
    text = parse_text(text, pa.string())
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
    offsets, parsed = to_numpy(lists.offsets, np.int32), parse_text(items, type_.value_type)
    valid &= all_in_each(present(parsed) | ~present(items), offsets)
    return only(build_lists(type_, offsets, parsed, np.ones(len(text), bool)), valid)
