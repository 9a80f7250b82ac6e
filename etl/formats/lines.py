"""Files of one record after another, which a codec may compress."""

import bz2
import lzma
import shutil
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any, BinaryIO, ClassVar

import pyarrow as pa

from etl.errors import EtlError, UsageError
from etl.formats.base import Format, Write
from etl.formats.blocks import FrameWriter
from etl.formats.compression import codec_of, decompress
from etl.values.rendering.fields import Field
from etl.values.spelling import UnwritableError
from etl.values.strings import content

ENDINGS = {
    "gzip": ".gz",
    "bz2": ".bz2",
    "zstd": ".zst",
    "xz": ".xz",
    "snappy": ".snappy",
    "lz4": ".lz4",
}


def _gzip(sink: BinaryIO) -> Any:
    """Come within 8% of the size that Hadoop's zlib gives, in under half the time.

    ISA-L is quicker still, but makes repetitive tables a quarter larger.
    """
    from zlib_ng.gzip_ng import GzipNGFile

    # No name and no time, so that equal rows give equal bytes.
    return GzipNGFile("", "wb", 4, sink, mtime=0)  # type: ignore[no-untyped-call]


_COMPRESSORS: dict[str | None, Callable[[BinaryIO], Any]] = {
    None: nullcontext,
    "gzip": _gzip,
    "bz2": partial(bz2.BZ2File, mode="wb"),
    "zstd": lambda sink: pa.CompressedOutputStream(sink, "zstd"),
    # Higher presets need about 100 MB for each open file.
    "xz": partial(lzma.LZMAFile, mode="wb", preset=2),
    "snappy": partial(FrameWriter, codec="snappy"),
    "lz4": partial(FrameWriter, codec="lz4"),
}
_RENDER_BYTES = 4 << 20
_RENDER_ROWS = 1 << 15


class Lines(Format):
    """Text, CSV or JSON Lines. Every codec here allows streams to be concatenated."""

    compression: str | None
    ending: ClassVar[str] = ""
    separators: ClassVar[tuple[str, ...]] = ()
    """The options that hold a delimiter, a quote or an escape, which readers take only in ASCII."""

    def unreadable_option(self) -> str | None:
        return next((n for n in self.separators if not (getattr(self, n) or "").isascii()), None)

    def heading(self, schema: pa.Schema) -> bytes:
        """Return what comes before the first record."""
        return b""

    @abstractmethod
    def column(self, array: pa.Array, field: pa.Field, alone: bool) -> Field:
        """Spell one column, which may be `alone` in its table."""

    @abstractmethod
    def records(self, columns: list[Field], names: list[str]) -> pa.Array:
        """Lay out spelt columns as a record for each row."""

    @property
    def suffix(self) -> str:
        return self.ending + ENDINGS.get(self.compression or "", "")

    def check(self, schema: pa.Schema) -> None:
        super().check(schema)
        for field in schema:
            self._column(pa.nulls(1, field.type), field, len(schema) == 1, UsageError)

    @contextmanager
    def writer(self, sink: BinaryIO, schema: pa.Schema, *, joined: bool) -> Iterator[Write]:
        def write(table: pa.Table) -> None:
            for batch in _slices(table):
                columns = [
                    self._column(array, field, len(schema) == 1, EtlError)
                    for array, field in zip(batch.columns, schema, strict=True)
                ]
                stream.write(content(self.records(columns, schema.names)))

        with _COMPRESSORS[self.compression](sink) as stream:
            stream.write(b"" if joined else self.heading(schema))
            yield write

    def join(self, sources: Iterable[BinaryIO], sink: BinaryIO, schema: pa.Schema) -> None:
        if self.heading(schema):
            with self.writer(sink, schema, joined=False):
                pass
        for source in sources:
            shutil.copyfileobj(source, sink, 4 << 20)
        if not sink.tell():  # No bytes at all are not a valid archive.
            with self.writer(sink, schema, joined=True):
                pass

    def join_whole(self, sources: Iterable[BinaryIO], sink: BinaryIO, schema: pa.Schema) -> None:
        if not (heading := self.heading(schema)):
            self.join(sources, sink, schema)
            return
        codec = codec_of(self.suffix, "infer")
        with _COMPRESSORS[self.compression](sink) as stream:
            stream.write(heading)
            for source in sources:
                records = decompress(source, codec) if codec else source
                records.read(len(heading))
                shutil.copyfileobj(records, stream, 4 << 20)

    def _column(
        self, array: pa.Array, field: pa.Field, alone: bool, error: type[EtlError]
    ) -> Field:
        try:
            return self.column(array, field, alone)
        except UnwritableError as reason:
            raise error(
                f'Cannot write column "{field.name}" as {self.name}: {reason}. '
                "Convert the column or leave it out."
            ) from None


def require_character(name: str, value: object, forbidden: str = "") -> None:
    """Raise unless an option is one character that has no other meaning in the format."""
    if not isinstance(value, str) or len(value) != 1:
        raise UsageError(f"{name}= must be one character, not {value!r}.")
    if value in forbidden:
        raise UsageError(f"{name}= cannot be {value!r}, which has another meaning in the file.")


def excerpt(array: pa.Array, mask: pa.Array) -> str:
    """Show the first marked value in an error."""
    value = array.filter(mask)[0].as_py()
    return repr(value[:60]) + ("..." if value[60:] else "")


def _slices(table: pa.Table) -> Iterable[pa.RecordBatch]:
    """Cut rows into batches whose text stays in the processor's cache."""
    rows = min(_RENDER_ROWS, max(1, table.num_rows * _RENDER_BYTES // max(1, table.nbytes)))
    return (batch for batch in table.to_batches(rows) if batch.num_rows)
