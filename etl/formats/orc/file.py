"""One ORC file, read as its writer meant it.

Arrow decodes the stripes. It is shown another footer, in which each timestamp is an integer and
each column's name is its position, since it would take a name with a dot for a nested field's.
"""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC
from functools import cached_property, partial
from itertools import accumulate
from typing import BinaryIO

import pyarrow as pa
from pyarrow import orc

from etl.errors import EtlError
from etl.formats.binary import Cursor, signed
from etl.formats.described import Columns, DescribedFile, union_members
from etl.formats.old_dates import rebased
from etl.formats.orc import layout
from etl.formats.orc.messages import Message
from etl.formats.orc.runs import Runs
from etl.formats.orc.timestamps import Clock, timestamps
from etl.values.batches import BATCH_BYTES, BATCH_ROWS
from etl.values.nested import children, map_children, map_leaves, stored_leaves, with_children

_SPARK_LOCAL_TIMESTAMP = Message({1: [b"spark.sql.catalyst.type"], 2: [b"timestamp_ntz"]})
_ACID = ["operation", "originalTransaction", "bucket", "rowId", "currentTransaction", "row"]
_VALUE_BYTES = 8


@dataclass(frozen=True)
class _Column:
    """The numbers of a column's types in the footer: all of them, and those of its leaves."""

    types: range
    leaves: list[int]


class OrcFile(DescribedFile):
    """An open file. A stripe belongs to the byte range that holds its middle."""

    def __init__(self, stream: BinaryIO, size: int) -> None:
        self._cursor = Cursor(stream, size)
        with _View(self._cursor, size, b"").opened() as file:
            tail, stored = Message.parse(file.reader.serialized_file_tail()), file.schema
        self._postscript = tail.message(layout.POSTSCRIPT)
        self._footer = footer = tail.message(layout.FOOTER)
        self._types, self._stripes = footer.messages(layout.TYPES), footer.messages(layout.STRIPES)
        self._refuse_what_would_be_misread(stored.names)
        self._by_java = footer.number(layout.WRITER) == layout.JAVA_WRITER
        # Java's writers counted Julian days before there was a mark, and no others ever have.
        calendar = footer.number(layout.CALENDAR)
        self._is_legacy = calendar == layout.JULIAN_GREGORIAN if calendar else self._by_java
        self.fields, self._columns, self._next_type = [], [], 1
        for field in stored:
            first, leaves = self._next_type, list[int]()
            self.fields.append(pa.field(field.name, self._meant(field.type, leaves)))
            self._columns.append(_Column(range(first, self._next_type), leaves))
        self.decoded_bytes = sum(self._sizes)

    @property
    def middles(self) -> list[int]:
        """The middle byte of each stripe."""
        return [s.number(layout.OFFSET) + s.number(layout.DATA_LENGTH) // 2 for s in self._stripes]

    def columns(self, start: int, end: int, wanted: Mapping[int, pa.Field]) -> Iterator[Columns]:
        if max(self.middles, default=0) >= self._cursor.size:
            raise EOFError("a stripe lies beyond its end")
        owned = [index for index, middle in enumerate(self.middles) if start <= middle < end]
        if not wanted:
            yield sum(self._stripes[index].number(layout.STRIPE_ROWS) for index in owned), []
            return
        size = sum(self._sizes[each] for at in wanted for each in self._columns[at].types)
        rows = min(max(BATCH_BYTES * self._footer.number(layout.ROWS) // size, 1), BATCH_ROWS)
        view = self._view()
        with view.opened() as file:
            view.bytes_read = 0  # As for Parquet, the footer does not count.
            for index in owned:
                fractions, clock = self._fractions(self._stripes[index], wanted)
                correct = partial(self._corrected, fractions, clock)
                for batch in file.iter_batches(rows, [index], [str(at) for at in wanted]):
                    yield len(batch), list(map(correct, batch.columns, wanted, wanted.values()))
        self.bytes_read += view.bytes_read

    def _refuse_what_would_be_misread(self, names: list[str]) -> None:
        if names == _ACID:
            raise EtlError(
                "it belongs to a transactional Hive table, whose files hold changes and not rows. "
                "Have Hive copy the table into an external one first."
            )
        if layout.ENCRYPTION in self._footer.fields:
            raise EtlError("it has encrypted columns, of which only masks could be read.")
        for each in self._types:
            if each.number(layout.KIND) == layout.DECIMAL and not each.number(layout.PRECISION):
                raise EtlError(
                    "it has the decimals of Hive 0.11, which have no fixed scale. Have Hive write "
                    "it again."
                )

    def _meant(self, kind: pa.DataType, leaves: list[int]) -> pa.DataType:
        """Correct Arrow's type for the footer's next one, and note the numbers of its leaves."""
        number, self._next_type = self._next_type, self._next_type + 1
        if pa.types.is_map(kind):
            return pa.map_(self._meant(kind.key_type, leaves), self._meant(kind.item_type, leaves))
        if fields := [pa.field(f.name, self._meant(f.type, leaves)) for f in children(kind)]:
            is_union = pa.types.is_union(kind)
            return (
                union_members(f.type for f in fields) if is_union else with_children(kind, fields)
            )
        leaves.append(number)
        if pa.types.is_timestamp(kind):
            return pa.timestamp("us", kind.tz)
        return pa.timestamp("us") if self._is_sparks_local_timestamp(number) else kind

    def _is_sparks_local_timestamp(self, number: int) -> bool:
        return _SPARK_LOCAL_TIMESTAMP in self._types[number].messages(layout.ATTRIBUTES)

    @cached_property
    def _sizes(self) -> list[int]:
        """Tell from the statistics about how many bytes the values of each type decode to."""
        rows = self._footer.number(layout.ROWS)
        sizes = [_VALUE_BYTES * rows + 1] * len(self._types)
        for number, each in enumerate(self._footer.messages(layout.STATISTICS)[: len(sizes)]):
            text = each.message(layout.STRING_STATISTICS).number(layout.STRING_BYTES)
            binary = each.message(layout.BINARY_STATISTICS).number(layout.BINARY_BYTES)
            items = max(each.number(layout.VALUES) - rows, 0)
            sizes[number] += _VALUE_BYTES * items + abs(signed(text)) + abs(signed(binary))
        return sizes

    def _view(self) -> "_View":
        types = [
            each.replace(layout.KIND, layout.LONG)
            if each.number(layout.KIND) in layout.TIMESTAMPS
            else each
            for each in self._types
        ]
        positions = (b"%d" % at for at in range(len(self.fields)))
        types[0] = types[0].replace(layout.FIELD_NAMES, *positions)
        ending = layout.ending(
            self._postscript, self._footer.replace(layout.TYPES, *map(bytes, types))
        )
        return _View(self._cursor, self._cursor.size, ending)

    def _fractions(
        self, stripe: Message, wanted: Mapping[int, pa.Field]
    ) -> tuple[dict[int, Runs], Clock]:
        """Open the nanoseconds of a stripe's wanted timestamps, and find their writer's zone."""
        leaves = (leaf for at in wanted for leaf in self._columns[at].leaves)
        kinds = {leaf: self._types[leaf].number(layout.KIND) for leaf in leaves}
        streams = {leaf: b"" for leaf, kind in kinds.items() if kind in layout.TIMESTAMPS}
        if not streams:
            return {}, Clock(UTC)
        start = stripe.number(layout.OFFSET)
        end = start + stripe.number(layout.INDEX_LENGTH) + stripe.number(layout.DATA_LENGTH)
        footer = Message.parse(self._stream(end, stripe.number(layout.STRIPE_FOOTER_LENGTH)))
        listed, encodings = footer.messages(layout.STREAMS), footer.messages(layout.ENCODINGS)
        if len(encodings) <= max(streams):
            raise OSError("a stripe lacks a column")
        lengths = [each.number(layout.STREAM_LENGTH) for each in listed]
        for each, at, length in zip(listed, accumulate([start, *lengths]), lengths, strict=False):
            leaf = each.number(layout.STREAM_COLUMN)
            if leaf in streams and each.number(layout.KIND) == layout.SECONDARY:
                streams[leaf] = self._stream(at, length)
        fractions = {
            leaf: Runs(data, 1 if encodings[leaf].number(layout.KIND) == layout.DIRECT else 2)
            for leaf, data in streams.items()
        }
        zone = footer.string(layout.TIME_ZONE) if layout.TIMESTAMP in kinds.values() else b""
        return fractions, Clock.named(zone.decode(), self._by_java)

    def _stream(self, at: int, length: int) -> bytes:
        self._cursor.seek(min(at, self._cursor.size))
        self.bytes_read += length
        return layout.decompress(self._postscript, self._cursor.take(length))

    def _corrected(
        self, fractions: dict[int, Runs], clock: Clock, array: pa.Array, at: int, wanted: pa.Field
    ) -> pa.Array:
        numbers = iter(self._columns[at].leaves)
        is_fine = any(getattr(each, "unit", None) == "ns" for each in stored_leaves(wanted.type))
        unit = "ns" if is_fine else "us"

        def correct(leaf: pa.Array) -> pa.Array:
            kind = self._types[number := next(numbers)].number(layout.KIND)
            if kind in layout.TIMESTAMPS:
                is_local = kind == layout.TIMESTAMP
                meant = pa.timestamp(unit, None if is_local else "UTC")
                zone = clock if is_local else Clock(UTC)
                leaf = timestamps(wanted.name, leaf, fractions[number], zone, meant)
            elif kind == layout.LONG and self._is_sparks_local_timestamp(number):
                return leaf.view(pa.timestamp("us"))
            elif kind != layout.DATE:
                if kind == layout.DECIMAL:  # Arrow's reader does not count the digits.
                    leaf.validate(full=True)
                return leaf
            return rebased(wanted.name, leaf) if self._is_legacy else leaf

        return map_leaves(_without_unions(array), correct)


def _without_unions(array: pa.Array) -> pa.Array:
    if not pa.types.is_union(array.type):
        return map_children(array, lambda _, child: _without_unions(child))
    members = [_without_unions(array.field(index)) for index in range(array.type.num_fields)]
    names = union_members(each.type for each in members).names
    return pa.StructArray.from_arrays(members, names, mask=array.is_null())


class _View(io.RawIOBase):
    """A file as Arrow sees it: with an ending after its own, where a reader looks first."""

    def __init__(self, cursor: Cursor, size: int, ending: bytes) -> None:
        self._cursor, self._size, self._ending = cursor, size, ending
        self._at = self.bytes_read = 0
        self._fault: EtlError | None = None

    @contextmanager
    def opened(self) -> Iterator[orc.ORCFile]:
        """Open it. Arrow would report a fault of the storage, which may pass, as damage."""
        try:
            yield orc.ORCFile(pa.PythonFile(self, "r"))
        except (pa.ArrowException, OSError) as error:
            raise self._fault or error from None

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = offset + (0, self._at, self._size + len(self._ending))[whence]
        return self._at

    def read(self, size: int = -1) -> bytes:
        start, end = self._at, self._at + size
        try:
            self._cursor.seek(min(start, self._size))
            data = self._cursor.take(min(end, self._size) - self._cursor.at)
        except EtlError as error:
            self._fault = error
            raise
        self.bytes_read += len(data)
        if end > self._size:
            data += self._ending[max(start - self._size, 0) : end - self._size]
        self._at += len(data)
        return data
