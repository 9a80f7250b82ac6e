"""The layout of an ORC file: stripes, a footer, a postscript, and the postscript's length.

The numbers are those of the fields and enumerations in the specification's messages.
"""

from collections.abc import Callable
from functools import partial

from etl.errors import EtlError
from etl.formats.blocks import inflate, unlz4, unsnappy, unstream
from etl.formats.orc.messages import Message

# FileTail
POSTSCRIPT, FOOTER = 1, 2
# PostScript
FOOTER_LENGTH, COMPRESSION, CHUNK_SIZE, METADATA_LENGTH = 1, 2, 3, 5
# Metadata, and StripeStatistics
STRIPE_STATISTICS, COLUMN_STATISTICS = 1, 1
# Footer
STRIPES, TYPES, ROWS, STATISTICS, WRITER, ENCRYPTION, CALENDAR = 3, 4, 6, 7, 9, 10, 11
CONTENT_LENGTH, ROW_INDEX_STRIDE = 2, 8
JAVA_WRITER, JULIAN_GREGORIAN, PROLEPTIC_GREGORIAN = 0, 1, 2
# StripeInformation
OFFSET, INDEX_LENGTH, DATA_LENGTH, STRIPE_FOOTER_LENGTH, STRIPE_ROWS = 1, 2, 3, 4, 5
# Type
KIND, FIELD_NAMES, PRECISION, ATTRIBUTES = 1, 3, 5, 7
LONG, TIMESTAMP, STRUCT, DECIMAL, DATE, TIMESTAMP_INSTANT = 4, 9, 12, 14, 15, 18
TIMESTAMPS = (TIMESTAMP, TIMESTAMP_INSTANT)
# ColumnStatistics, and the field for the sum of lengths in those of strings and of binaries
VALUES, STRING_STATISTICS, STRING_BYTES, BINARY_STATISTICS, BINARY_BYTES = 1, 4, 3, 8, 1
# The field of ColumnStatistics for timestamps, and its bounds in milliseconds
TIMESTAMP_STATISTICS, MINIMUM_UTC, MAXIMUM_UTC = 9, 3, 4
# StripeFooter
STREAMS, ENCODINGS, TIME_ZONE = 1, 2, 3
# Stream, and ColumnEncoding
STREAM_COLUMN, STREAM_LENGTH, SECONDARY, ROW_INDEX, DIRECT = 2, 3, 5, 6, 0

_HEADER_BYTES = 3
_USUAL_CHUNK = 256 << 10
_CODECS: dict[int, Callable[[bytes], bytes]] = {
    1: inflate,
    2: unsnappy,
    4: unlz4,
    5: partial(unstream, codec="zstd"),
}


def decompress(postscript: Message, data: bytes) -> bytes:
    """Decompress a stream. Each chunk starts with twice its length, plus 1 if it is plain."""
    if not (codec := postscript.number(COMPRESSION)):
        return data
    if codec not in _CODECS:
        raise EtlError(
            "timestamps cannot be read from ORC with LZO. Leave them out with columns=, or write "
            "the file again with another codec."
        )
    at, chunks = 0, []
    while at < len(data):
        length, is_plain = divmod(int.from_bytes(data[at : at + _HEADER_BYTES], "little"), 2)
        if (at := at + _HEADER_BYTES + length) > len(data):
            raise EOFError("a stream ends in the middle of a chunk")
        chunk = data[at - length : at]
        chunks.append(chunk if is_plain else _CODECS[codec](chunk))
    return b"".join(chunks)


def plain_chunks(postscript: Message, data: bytes) -> bytes:
    """Frame data so that `decompress` gives it back, without compressing it."""
    if not postscript.number(COMPRESSION):
        return data
    size = postscript.number(CHUNK_SIZE) or _USUAL_CHUNK
    chunks = (data[at : at + size] for at in range(0, len(data), size))
    return b"".join((2 * len(c) + 1).to_bytes(_HEADER_BYTES, "little") + c for c in chunks)


def ending(postscript: Message, footer: Message, kept: int = 0) -> bytes:
    """Return a file's last bytes: a footer, or more fields for the `kept` bytes of one before."""
    data = plain_chunks(postscript, bytes(footer))
    last = bytes(postscript.replace(FOOTER_LENGTH, kept + len(data)))
    return data + last + bytes([len(last)])
