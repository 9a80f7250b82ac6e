"""Decompress a SequenceFile's blocks, and values that were each compressed alone."""

import io
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from zlib_ng import zlib_ng

from etl.errors import EtlError
from etl.formats.binary import gather, to_varint
from etl.formats.blocks import FRAMED, LZ4_END, LZ4_START, unframe, unsnappy, unstream
from etl.formats.sequencefile.writables import Cells
from etl.values.arrays import Vector, offsets_of
from etl.values.batches import BATCH_BYTES

_CLASSES = {
    "DefaultCodec": "deflate",
    "DeflateCodec": "deflate",
    "GzipCodec": "gzip",
    "BZip2Codec": "bz2",
    "ZStandardCodec": "zstd",
    "SnappyCodec": "snappy",
    "Lz4Codec": "lz4",
}
_WINDOW_BITS = {"deflate": 15, "gzip": 31}
_FRAME_HEADER = 8
_FIRST_VALUES = 16


def codec_named(java_class: str) -> str:
    package, _, name = java_class.rpartition(".")
    if package != "org.apache.hadoop.io.compress" or name not in _CLASSES:
        raise EtlError(f"its codec is {java_class}. Those read are {', '.join(_CLASSES)}.")
    return _CLASSES[name]


def decompress(codec: str, streams: list[bytes]) -> list[bytes]:
    """Decompress each of some whole streams."""
    one: Callable[[bytes], bytes] = partial(unstream, codec=codec)
    if codec in _WINDOW_BITS:
        # The library is called directly, so that no Python runs for each value.
        one = partial(zlib_ng.decompress, wbits=_WINDOW_BITS[codec])
    elif codec in FRAMED:
        one = partial(_unframe, codec)
    try:
        return list(map(one, streams))
    except zlib_ng.error as error:  # type: ignore[misc]
        raise OSError(error) from None


def decompress_values(codec: str, cells: Cells) -> Iterator[Cells]:
    """Decompress values that were each compressed alone, about a batch of them at a time."""
    first, count = 0, _FIRST_VALUES
    while first < len(cells.starts):
        some = Cells(cells.data, *(at[first : first + count] for at in (cells.starts, cells.ends)))
        if codec in FRAMED and _are_single_chunks(some):
            values = _at_once(codec, some)
        else:
            pieces = decompress(codec, some.as_bytes().to_pylist())
            lengths = np.fromiter(map(len, pieces), np.int64, len(pieces))
            values = Cells.end_to_end(b"".join(pieces), offsets_of(lengths))
        yield values
        first += count
        count = min(max(count * BATCH_BYTES // (len(values.data) + 1), 1), 16 * count)


def _unframe(codec: str, stream: bytes) -> bytes:
    return b"".join(unframe(io.BytesIO(stream), codec))


def _are_single_chunks(cells: Cells) -> bool:
    """Whether each value is one frame of one chunk, as all are but the largest."""
    sizes = cells.ends - cells.starts - _FRAME_HEADER
    return bool((sizes > 0).all() and (_chunks(cells).leading("u4") == sizes).all())


def _chunks(cells: Cells) -> Cells:
    """Leave out the first of each frame's two lengths."""
    return Cells(cells.data, cells.starts + 4, cells.ends)


def _at_once(codec: str, cells: Cells) -> Cells:
    """Make one stream of all the chunks, so that the library is called once."""
    lengths = cells.leading("u4").astype(np.int64)
    if codec == "snappy":
        # A copy counts back from where it is, so blocks can be joined without their lengths.
        varints: Vector = 1 + np.searchsorted([1 << 7, 1 << 14, 1 << 21, 1 << 28], lengths, "right")
        starts = np.minimum(cells.starts + _FRAME_HEADER + varints, cells.ends)
        data = unsnappy(
            to_varint(int(lengths.sum())) + gather(cells.data, starts, cells.ends)[1].data
        )
    else:
        offsets, blocks = gather(cells.data, cells.starts + 4, cells.ends)
        places = offsets[:-1, None] + np.arange(4)
        blocks[places] = blocks[places[:, ::-1]]  # LZ4's own lengths are little-endian.
        data = unstream(LZ4_START + blocks.data + LZ4_END, "lz4")
    return Cells.end_to_end(data, offsets_of(lengths))
