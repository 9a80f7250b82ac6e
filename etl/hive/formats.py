"""Write files that Hive, from 2.3 on, and Spark read alike."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from etl.errors import EtlError, require_known
from etl.formats.base import Format, ReadBack, Write
from etl.formats.lines import Lines, excerpt
from etl.formats.orc.writer import Orc
from etl.formats.parquet.writer import Parquet
from etl.hive.layout import Layout, TextLayout
from etl.values.rendering import characters
from etl.values.rendering.fields import Field, delimited
from etl.values.spelling import UnwritableError, is_text, possible_in, to_text
from etl.values.strings import literal

USUAL = "usual"
"""As a codec: snappy inside Parquet and ORC, and none for text."""
# Those that Hadoop can read without further libraries.
CODECS = {
    "parquet": ("snappy", "gzip", "zstd"),
    "orc": ("snappy", "zlib", "zstd", "lz4"),
    "text": ("gzip", "bz2", "snappy", "lz4", "zstd"),
}
_ALIASES = {"gz": "gzip", "bzip2": "bz2", "zst": "zstd", "none": None, "uncompressed": None}


@dataclass(frozen=True)
class HiveParquet(Parquet):
    """Hive 2 reads a timestamp only as INT96, and a decimal only as bytes."""

    def _open(self, sink: Any, schema: pa.Schema, **options: Any) -> pq.ParquetWriter:
        older = {"use_deprecated_int96_timestamps": True, "store_decimal_as_integer": False}
        # Without this mark, Hive may take days before October 1582 for Julian ones.
        writer = super()._open(sink, schema, **options | older)
        writer.add_key_value_metadata({"writer.date.proleptic": "true"})
        return writer


@dataclass(frozen=True)
class LowerCase(Format):
    """Files whose columns have the metastore's names. Some readers match those exactly."""

    name = "hive"
    stores_schema = True
    gather_bytes = Parquet.gather_bytes

    inner: Format

    @property
    def suffix(self) -> str:
        return self.inner.suffix

    def check(self, schema: pa.Schema) -> None:
        self.inner.check(schema)

    @contextmanager
    def writer(self, sink: BinaryIO, schema: pa.Schema, *, joined: bool) -> Iterator[Write]:
        lowered = _lowered(schema)
        with self.inner.writer(sink, lowered, joined=joined) as write:
            yield lambda table: write(table.rename_columns(lowered.names))

    def join(self, sources: Iterable[BinaryIO], sink: BinaryIO, schema: pa.Schema) -> None:
        self.inner.join(sources, sink, _lowered(schema))

    def read_back(self, schema: pa.Schema, names: list[str]) -> ReadBack:
        return self.inner.read_back(schema, names)


@dataclass(frozen=True)
class HiveText(Lines):
    """Text for Hive's LazySimpleSerDe. A value that would not read back is refused."""

    name = "text"

    layout: TextLayout
    compression: str | None = None

    def column(self, array: pa.Array, field: pa.Field, alone: bool) -> Field:
        layout = self.layout
        if pa.types.is_nested(array.type):
            raise UnwritableError("lists, maps and structs need a table of Parquet or ORC")
        text, breaking = to_text(array), possible_in(array.type, "\n\r" + layout.delimiter)
        if layout.escape and is_text(array.type):
            escapes = {each: layout.escape + each for each in layout.escape + layout.delimiter}
            if layout.escapes_breaks:
                escapes |= {"\n": f"{layout.escape}n", "\r": f"{layout.escape}r"}
            text, breaking = characters.replace(text, escapes), "\n\r"
        if (mask := characters.contains(text, breaking)) is not None:
            raise EtlError(
                f'Column "{field.name}" holds {excerpt(array.cast(pa.string()), mask)}, whose '
                "delimiter or line break this table's text cannot hold. Replace that, or write a "
                "new table, which has escapes."
            )
        may_be_marker = possible_in(array.type, layout.null) == layout.null
        if may_be_marker and pc.equal(text, literal(layout.null)).true_count:
            raise EtlError(
                f'Column "{field.name}" holds the text "{layout.null}", which is this table\'s '
                "marker for NULL. Replace that, or write a table with another null=."
            )
        return Field(text, layout.null)

    def records(self, columns: list[Field], names: list[str]) -> pa.Array:
        return delimited(columns, self.layout.delimiter, "\n")

    def read_back(self, schema: pa.Schema, names: list[str]) -> ReadBack:
        from etl.hive.text_reader import HiveTextReader

        return ReadBack(lambda request: HiveTextReader(request, self.layout), schema)


def why_not_written(layout: Layout) -> str | None:
    """Say why files of a table's layout cannot be written, if they cannot."""
    if layout.fault:
        return f"it has {layout.fault}"
    if layout.format not in CODECS:
        return f"it is {layout.format}, which is only read"
    if layout.text and (layout.text.header_lines or layout.text.encoding != "utf-8"):
        return "its text has header lines, or is not UTF-8"
    return None


def file_format(layout: Layout, compression: str | None) -> Format:
    """Return what writes files of a layout."""
    codec = _ALIASES.get(spelt := str(compression).lower(), spelt)
    if codec == USUAL:
        codec = None if layout.text else "snappy"
    if codec:
        require_known(f"compression for {layout.format}", [codec], CODECS[layout.format])
    if layout.text:
        return HiveText(layout.text, codec)
    return LowerCase(Orc(codec) if layout.format == "orc" else HiveParquet(codec))


def _lowered(schema: pa.Schema) -> pa.Schema:
    return pa.schema(field.with_name(field.name.lower()) for field in schema)
