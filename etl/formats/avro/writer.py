"""Avro data files with logical types, in which every value may be NULL."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count, pairwise
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
import pyarrow as pa

from etl.formats.avro.schema import LOGICAL, PRIMITIVES
from etl.formats.base import ReadBack, Write
from etl.formats.described import DescribedFile, naming
from etl.formats.described_output import DescribedFormat
from etl.values.batches import rows_per_batch
from etl.values.schema import conform
from etl.values.spelling import UnwritableError

if TYPE_CHECKING:
    from etl.formats.avro.container import ContainerWriter

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_CODECS = {None: "null", "bz2": "bzip2", "zstd": "zstandard"}
_SCHEMAS: dict[pa.DataType, Any] = {kind: name for name, kind in PRIMITIVES.items()} | {
    kind: {"type": name, "logicalType": logical} for (name, logical), kind in LOGICAL.items()
}
_NEAREST = {
    pa.int8(): pa.int32(),
    pa.int16(): pa.int32(),
    pa.time32("s"): pa.time32("ms"),
    pa.time64("ns"): pa.time64("us"),  # A value that has nanoseconds is refused.
}
# Without this mark, Hive takes days before October 1582 for Julian ones.
_CALENDAR = {b"writer.proleptic": b"true"}
_BLOCK_BYTES = 128 << 10


@dataclass(frozen=True)
class Avro(DescribedFormat):
    """The format behind `write_avro`."""

    name = "avro"
    suffix = ".avro"
    title = "Avro"
    codecs = ("snappy", "deflate", "zstd", "bz2", "xz")

    def stored_field(self, field: pa.Field) -> pa.Field:
        if not _NAME.fullmatch(field.name):
            raise UnwritableError(
                f'Avro allows only ASCII letters, digits and "_" in a name, and no digit first. '
                f'Rename "{field.name}", say to "{valid_name(field.name)}"'
            )
        return super().stored_field(field)

    def stored_type(self, kind: pa.DataType) -> pa.DataType:
        stored = super().stored_type(kind)
        if pa.types.is_map(stored) and stored.key_type != pa.string():
            raise UnwritableError(
                f"the keys of Avro's maps are text, not {stored.key_type}. Convert the column or "
                "leave it out"
            )
        return stored

    def stored_leaf(self, kind: pa.DataType) -> pa.DataType | None:
        if pa.types.is_timestamp(kind):
            return pa.timestamp("ms" if kind.unit == "s" else kind.unit, kind.tz and "UTC")
        kind = _NEAREST.get(kind, kind)
        return kind if kind in _SCHEMAS or pa.types.is_decimal(kind) else None

    @contextmanager
    def writer(self, sink: BinaryIO, schema: pa.Schema, *, joined: bool) -> Iterator[Write]:
        stored = self.stored_schema(schema)
        yield partial(_write, self._start(sink, stored), stored)

    def join(self, sources: Iterable[BinaryIO], sink: BinaryIO, schema: pa.Schema) -> None:
        """Copy the blocks as they are, except those of another tool, schema or codec."""
        from etl.formats.avro.container import Container

        output = self._start(sink, stored := self.stored_schema(schema))
        for source in sources:
            with naming("A part of the output", self.title):
                file = Container(source, size := source.seek(0, 2))
                if (file.schema, file.codec) == (output.schema, output.codec):
                    for records, block in file.blocks(0, size):
                        output.write(records, block)
                    continue
            self.copy_rows(source, partial(_write, output, stored), schema)

    def file(self, stream: BinaryIO, size: int) -> DescribedFile:
        from etl.formats.avro.reader import AvroFile

        return AvroFile(stream, size)

    def read_back(self, schema: pa.Schema, names: list[str]) -> ReadBack:
        from etl.formats.avro.reader import AvroReader

        return ReadBack(AvroReader, None)

    def _start(self, sink: BinaryIO, stored: pa.Schema) -> "ContainerWriter":
        from etl.formats.avro.container import ContainerWriter

        text = json.dumps(_schema(pa.struct(stored), count()), separators=(",", ":"))
        codec = _CODECS.get(self.compression, str(self.compression))
        return ContainerWriter(sink, text.encode(), codec, _CALENDAR)


def valid_name(name: str) -> str:
    """Spell a name with the characters that Avro allows."""
    return re.sub(r"[^A-Za-z0-9_]|^(?=[0-9]|$)", "_", name)


def _schema(kind: pa.DataType, numbers: Iterator[int]) -> Any:
    """Describe a stored type. Each record needs a name of its own, and gets the next number."""

    def optional(kind: pa.DataType) -> Any:
        return "null" if pa.types.is_null(kind) else ["null", _schema(kind, numbers)]

    if pa.types.is_struct(kind):
        name = f"Row{next(numbers) or ''}"
        fields = [{"name": f.name, "type": optional(f.type), "default": None} for f in kind]
        return {"type": "record", "name": name, "fields": fields}
    if pa.types.is_map(kind):
        return {"type": "map", "values": optional(kind.item_type)}
    if pa.types.is_list(kind):
        return {"type": "array", "items": optional(kind.value_type)}
    if pa.types.is_decimal(kind):
        digits = {"precision": kind.precision, "scale": kind.scale}
        return {"type": "bytes", "logicalType": "decimal", **digits}
    return _SCHEMAS[kind]


def _write(output: "ContainerWriter", stored: pa.Schema, table: pa.Table) -> None:
    from etl.formats.avro.encoder import encode_records

    for batch in conform(table, stored).to_batches(rows_per_batch(table)):
        offsets, content = encode_records(batch.columns)
        cuts = offsets.searchsorted(np.arange(_BLOCK_BYTES, len(content), _BLOCK_BYTES))
        for first, end in pairwise(sorted({0, *cuts.tolist(), len(batch)})):
            output.write(end - first, output.compress(content[offsets[first] : offsets[end]].data))
