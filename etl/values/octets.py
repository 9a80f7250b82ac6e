"""Parse bytes from hex or base64, and text from bytes. A value that does not fit becomes NULL."""

import binascii

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.values.arrays import (
    Vector,
    byte_lengths,
    from_offsets,
    offsets_and_bytes,
    offsets_of,
    only,
    present,
    spread,
    to_numpy,
)
from etl.values.strings import matching, try_arrow

_BASE64 = r"(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?"
# The well-formed sequences of RFC 3629. On bytes, Arrow's regular expressions match Latin-1.
_UTF8 = (
    r"(?:[\x00-\x7f]|(?:[\xc2-\xdf]|\xe0[\xa0-\xbf]|[\xe1-\xec\xee\xef][\x80-\xbf]|\xed[\x80-\x9f]"
    r"|(?:\xf0[\x90-\xbf]|[\xf1-\xf3][\x80-\xbf]|\xf4[\x80-\x8f])[\x80-\xbf])[\x80-\xbf])*"
)


def utf8(values: pa.Array) -> pa.Array:
    """Take `binary` or unchecked `string` values as strings."""
    if offsets_and_bytes(values)[1].max(initial=0) < 0x80:
        return values.view(pa.string())
    octets = values.view(pa.binary())
    text = try_arrow(octets, pa.string())
    return matching(octets, _UTF8).view(pa.string()) if text is None else text


def from_hex(text: pa.Array) -> pa.Array:
    """Parse pairs of hex digits."""
    try:
        return _unhexlify(text)
    except binascii.Error:
        valid = present(matching(text, "(?:[0-9a-fA-F]{2})*"))
        return spread(_unhexlify(only(text, valid).drop_null()), valid)


def _unhexlify(text: pa.Array) -> pa.Array:
    offsets, digits = offsets_and_bytes(text)
    if (offsets & 1).any():
        raise binascii.Error("A value has an odd number of digits.")
    return from_offsets(pa.binary(), offsets // 2, binascii.unhexlify(digits.data), present(text))


def from_base64(text: pa.Array) -> pa.Array:
    """Decode all values in one call, with their padding read as zeros and then taken out."""
    text = matching(text, _BASE64)
    valid, text = present(text), text.drop_null()
    offsets, characters = offsets_and_bytes(pc.replace_substring(text, "=", "A"))
    triples = np.frombuffer(binascii.a2b_base64(characters.data), np.uint8)
    padding = to_numpy(pc.count_substring(text, "="), np.int32)
    ends: Vector = offsets // 4 * 3
    surplus = np.concatenate([ends[1:][padding >= back] - back for back in (1, 2)])
    bounds = ends - offsets_of(padding)
    return spread(from_offsets(pa.binary(), bounds, np.delete(triples, surplus)), valid)


def sized(values: pa.Array, type_: pa.DataType) -> pa.Array:
    """Bring `binary` values to any binary type, which may have a fixed size."""
    if pa.types.is_fixed_size_binary(type_):
        values = only(values, byte_lengths(values) == type_.byte_width)
    return values.cast(type_)


def uuids(text: pa.Array) -> pa.Array:
    """Parse 32 hex digits, with or without hyphens."""
    octets = from_hex(pc.replace_substring(text, "-", ""))
    return pa.uuid().wrap_array(sized(octets, pa.uuid().storage_type))
