"""Write timestamps before 1970 that have a fraction of a second, as Java's writer does.

Arrow stores such a fraction as negative nanoseconds, on which Hive and Spark fail. So Arrow is
given values whose seconds come out right, and the streams of nanoseconds are replaced afterwards.
"""

import io
from collections.abc import Iterator
from typing import IO, BinaryIO

import numpy as np
import pyarrow as pa
from pyarrow import orc

from etl.errors import EtlError
from etl.formats.binary import signed
from etl.formats.orc import layout
from etl.formats.orc.messages import Message
from etl.formats.orc.runs import Runs
from etl.values.arrays import present, to_arrow
from etl.values.nested import map_leaves
from etl.values.spelling import entries
from etl.values.times import TICKS_PER_SECOND, from_ticks, to_ticks

_ONE_STRIPE = 1 << 40


def has_old_fractions(name: str, array: pa.Array) -> bool:
    """Look for them at any depth, and raise for one that ORC cannot hold."""
    kind = array.type
    if pa.types.is_struct(kind):
        return sum(has_old_fractions(name, member) for member in array.flatten()) > 0
    if kind.num_fields:
        items = entries(array) if pa.types.is_map(kind) else array
        return has_old_fractions(name, items.flatten())
    if not pa.types.is_timestamp(kind):
        return False
    ticks, second = to_ticks(array), TICKS_PER_SECOND[kind.unit]
    old = ticks[(ticks < 0) & present(array)]
    old = old[old % second > 0]
    # Java would read the first kind a second late, and `for_arrow` would overflow on the other.
    if ((old >= second // 1000 - second) | (old - second > old)).any():
        raise EtlError(
            f'Cannot write column "{name}" as ORC: it has a fraction in the last second of 1969, '
            f"or in the first that {kind} has, which would be read back as another time. Cut it "
            "to seconds, convert it to text, or write Parquet or Avro."
        )
    return len(old) > 0


def for_arrow(array: pa.Array) -> pa.Array:
    """Arrow rounds seconds towards zero. So does Java, but down if under a millisecond is left."""

    def shifted(leaf: pa.Array) -> pa.Array:
        if not pa.types.is_timestamp(leaf.type):
            return leaf
        ticks, second = to_ticks(leaf), TICKS_PER_SECOND[leaf.type.unit]
        fractions = ticks % second
        is_down = (ticks < 0) & (fractions > 0) & (fractions < second // 1000)
        return from_ticks(ticks - is_down * second, present(leaf), leaf.type)

    return map_leaves(array, shifted)


def copy_corrected(rest: IO[bytes], start: int, sink: BinaryIO, codec: str) -> None:
    """Finish a file. `rest` holds what Arrow wrote from byte `start` on, where a stripe begins.

    The row index points into the old streams, so it is left out. The timestamps' bounds are those
    of the values that Arrow was given, so they are widened by the second that these may be off.
    """
    postscript, footer, metadata = _tail(rest)
    kinds = [each.number(layout.KIND) for each in footer.messages(layout.TYPES)]
    timed = {number for number, kind in enumerate(kinds) if kind in layout.TIMESTAMPS}
    stripes, end = footer.messages(layout.STRIPES), start
    for index, stripe in enumerate(stripes):
        if stripe.number(layout.OFFSET) < start:
            continue
        rest.seek(stripe.number(layout.OFFSET) - start)
        own, streams = _read_stripe(rest, stripe, postscript)
        listed, length = [], 0
        for stream, data in streams:
            if stream.number(layout.KIND) == layout.ROW_INDEX:
                continue
            if _holds_nanoseconds(stream, timed):
                data = _positive(layout.decompress(postscript, data), codec)
            sink.write(data)
            listed.append(bytes(stream.replace(layout.STREAM_LENGTH, len(data))))
            length += len(data)
        last = layout.plain_chunks(postscript, bytes(own.replace(layout.STREAMS, *listed)))
        sink.write(last)
        stripe = stripe.replace(layout.OFFSET, end).replace(layout.INDEX_LENGTH, 0)
        stripe = stripe.replace(layout.DATA_LENGTH, length)
        stripes[index] = stripe.replace(layout.STRIPE_FOOTER_LENGTH, len(last))
        end += length + len(last)

    by_stripe = (
        bytes(_with_wider_bounds(each, layout.COLUMN_STATISTICS, timed))
        for each in metadata.messages(layout.STRIPE_STATISTICS)
    )
    metadata = metadata.replace(layout.STRIPE_STATISTICS, *by_stripe)
    statistics = layout.plain_chunks(postscript, bytes(metadata))
    footer = _with_wider_bounds(footer, layout.STATISTICS, timed)
    footer = footer.replace(layout.STRIPES, *map(bytes, stripes))
    footer = footer.replace(layout.CONTENT_LENGTH, end).replace(layout.ROW_INDEX_STRIDE, 0)
    postscript = postscript.replace(layout.METADATA_LENGTH, len(statistics))
    sink.write(statistics + layout.ending(postscript, footer))


def _tail(file: IO[bytes]) -> tuple[Message, Message, Message]:
    """Read the postscript, the footer and the stripes' statistics, from the end backwards."""
    end = file.seek(0, io.SEEK_END)

    def previous(length: int) -> bytes:
        nonlocal end
        end = file.seek(end - length)
        return file.read(length)

    postscript = Message.parse(previous(previous(1)[0]))
    footer, metadata = (
        Message.parse(layout.decompress(postscript, previous(postscript.number(field))))
        for field in (layout.FOOTER_LENGTH, layout.METADATA_LENGTH)
    )
    return postscript, footer, metadata


def _read_stripe(
    file: IO[bytes], stripe: Message, postscript: Message
) -> tuple[Message, Iterator[tuple[Message, bytes]]]:
    """Return the footer of the stripe that comes next in a file, and its streams."""
    body = io.BytesIO(
        file.read(stripe.number(layout.INDEX_LENGTH) + stripe.number(layout.DATA_LENGTH))
    )
    last = file.read(stripe.number(layout.STRIPE_FOOTER_LENGTH))
    footer = Message.parse(layout.decompress(postscript, last))
    listed = footer.messages(layout.STREAMS)
    return footer, ((each, body.read(each.number(layout.STREAM_LENGTH))) for each in listed)


def _holds_nanoseconds(stream: Message, timed: set[int]) -> bool:
    is_timed = stream.number(layout.STREAM_COLUMN) in timed
    return is_timed and stream.number(layout.KIND) == layout.SECONDARY


def _positive(nanoseconds: bytes, codec: str) -> bytes:
    """Count each fraction from the second before it. Arrow encodes them, as times of 1970."""
    if not nanoseconds:
        return b""
    output = pa.BufferOutputStream()
    with orc.ORCWriter(output, compression=codec, stripe_size=_ONE_STRIPE) as writer:
        for stored in Runs(nanoseconds, 2).batches():
            zeros = stored & 7  # One less than the zeros that were cut off the end, if any were.
            fractions = (stored >> 3) * 10 ** np.where(zeros, zeros + 1, 0) % 10**9
            writer.write(pa.table({"at": to_arrow(fractions).view(pa.timestamp("ns"))}))
    file = io.BytesIO(output.getvalue())
    postscript, footer, _ = _tail(file)
    (stripe,) = footer.messages(layout.STRIPES)
    file.seek(stripe.number(layout.OFFSET))
    _, streams = _read_stripe(file, stripe, postscript)
    return next(data for stream, data in streams if _holds_nanoseconds(stream, {1}))


def _with_wider_bounds(holder: Message, field: int, timed: set[int]) -> Message:
    """Only the timestamps' statistics are parsed, since a `Message` would lose those of floats."""
    columns = holder.strings(field)
    for number in timed:
        column = Message.parse(columns[number])
        old, new = column.message(layout.TIMESTAMP_STATISTICS), Message({})
        for bound, margin in ((layout.MINIMUM_UTC, -1000), (layout.MAXIMUM_UTC, 1000)):
            if bound in old.fields:
                moved = signed(old.number(bound)) + margin
                new = new.replace(bound, 2 * moved if moved >= 0 else -2 * moved - 1)  # Zigzag.
        columns[number] = bytes(column.replace(layout.TIMESTAMP_STATISTICS, bytes(new)))
    return holder.replace(field, *columns)
