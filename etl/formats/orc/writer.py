"""ORC that Hive, Spark and Arrow all read."""

import io
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any, BinaryIO

import pyarrow as pa

from etl.errors import EtlError
from etl.formats.base import ReadBack, Write
from etl.formats.described import DescribedFile
from etl.formats.described_output import DescribedFormat
from etl.values.nested import leaf_types
from etl.values.schema import conform, empty_table

_STRIPE_BYTES = 16 << 20  # Each open file holds a stripe in memory.
_LONGEST_POSTSCRIPT = 256
_AS_THEY_ARE = (
    *(pa.types.is_boolean, pa.types.is_signed_integer, pa.types.is_floating),
    *(pa.types.is_decimal128, pa.types.is_date32),
)


@dataclass(frozen=True)
class Orc(DescribedFormat):
    """The format behind `write_orc`."""

    name = "orc"
    suffix = ".orc"
    title = "ORC"
    codecs = ("snappy", "zlib", "zstd", "lz4")

    def stored_leaf(self, kind: pa.DataType) -> pa.DataType | None:
        if pa.types.is_timestamp(kind):
            return pa.timestamp(kind.unit, kind.tz and "UTC")
        if pa.types.is_null(kind):
            return pa.string()
        return kind if any(test(kind) for test in _AS_THEY_ARE) else None

    @contextmanager
    def writer(self, sink: BinaryIO, schema: pa.Schema, *, joined: bool) -> Iterator[Write]:
        from pyarrow import orc

        from etl.formats.orc import old_fractions

        stored, output = self.stored_schema(schema), _Output(sink)
        codec = self.compression or "uncompressed"
        timed = [f.name for f in stored if any(map(pa.types.is_timestamp, leaf_types(f.type)))]

        def write(table: pa.Table) -> None:
            table = conform(table, stored)
            for name in timed:
                chunks = table[name].chunks
                if sum(old_fractions.has_old_fractions(name, chunk) for chunk in chunks):
                    output.divert()
                    column = pa.chunked_array(map(old_fractions.for_arrow, chunks))
                    table = table.set_column(stored.get_field_index(name), name, column)
            with output.explaining():
                writer.write(table)

        writer = orc.ORCWriter(output, compression=codec, stripe_size=_STRIPE_BYTES)
        with output:
            try:
                write(empty_table(stored))  # Arrow takes the schema from the first table.
                yield write
            except BaseException:
                output.discard()
                raise
            finally:
                with output.explaining():
                    writer.close()
            output.finish()
            if output.rest is not None:
                old_fractions.copy_corrected(output.rest, output.rest_start, sink, codec)

    def file(self, stream: BinaryIO, size: int) -> DescribedFile:
        from etl.formats.orc.file import OrcFile

        return OrcFile(stream, size)

    def read_back(self, schema: pa.Schema, names: list[str]) -> ReadBack:
        from etl.formats.orc.reader import OrcReader

        return ReadBack(OrcReader, None)


class _Output(io.RawIOBase):
    """Holds back a file's postscript, so that the footer before it can name its calendar.

    Arrow names none, and Hive and Spark then take days before October 1582 for Julian ones.
    """

    def __init__(self, sink: BinaryIO) -> None:
        self._sink: IO[bytes] | None = sink
        self._held, self._size = b"", 0
        self.rest: IO[bytes] | None = None
        self.rest_start = 0
        self._fault: Exception | None = None

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        joined, self._size = self._held + data, self._size + len(data)
        self._held = joined[-_LONGEST_POSTSCRIPT:]
        try:
            if self._sink is not None:
                self._sink.write(memoryview(joined)[:-_LONGEST_POSTSCRIPT])
        except Exception as error:  # Arrow's writer would keep only its words.
            self._fault, self._sink = error, None
        return len(data)

    def divert(self) -> None:
        """Send the stripes that are still to come to a temporary file, to be read again."""
        if self.rest is None and self._sink is not None:
            self._sink.write(self._held)
            self._held, self.rest_start = b"", self._size
            self._sink = self.rest = tempfile.TemporaryFile()  # noqa: SIM115

    def close(self) -> None:
        if self.rest is not None:
            self.rest.close()
        super().close()

    def discard(self) -> None:
        """Let the writer close without writing more."""
        self._sink = None

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Raise what went wrong in a call to Arrow's writer."""
        try:
            yield
        except pa.ArrowException as error:
            raise EtlError(f"Cannot write ORC: {error}") from None
        if fault := self._fault:
            self._fault = None
            raise fault

    def finish(self) -> None:
        from etl.formats.orc import layout
        from etl.formats.orc.messages import Message

        assert self._sink is not None
        start = len(self._held) - 1 - self._held[-1]
        postscript = Message.parse(self._held[start:-1])
        calendar = Message({layout.CALENDAR: [layout.PROLEPTIC_GREGORIAN]})
        ending = layout.ending(postscript, calendar, postscript.number(layout.FOOTER_LENGTH))
        self._sink.write(self._held[:start] + ending)
