"""What ORC and Avro share as outputs: few types, a codec inside, and a schema in each file."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import BinaryIO, ClassVar

import pyarrow as pa

from etl.errors import UsageError, require_known
from etl.formats.base import Foreign, Format, Write
from etl.formats.described import DescribedFile, naming
from etl.storage.base import Status, Store
from etl.values.batches import BATCH_BYTES
from etl.values.schema import conform
from etl.values.spelling import UnwritableError, is_binary, is_list, is_text
from etl.values.wrappers import unwrap

# Java has no unsigned integers, so each goes in the next wider type.
_WIDER = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
}


@dataclass(frozen=True)
class DescribedFormat(Format):
    """A format that stores each type as one of its own that holds every value, or refuses it."""

    title: ClassVar[str]
    codecs: ClassVar[tuple[str, ...]]
    stores_schema = True
    gather_bytes = BATCH_BYTES

    compression: str | None = "snappy"

    def __post_init__(self) -> None:
        if self.compression is not None:
            require_known(f"{self.title} compression", [self.compression], self.codecs)

    @abstractmethod
    def stored_leaf(self, kind: pa.DataType) -> pa.DataType | None:
        """Choose the type in which to store one that is not nested, if there is any."""

    @abstractmethod
    def file(self, stream: BinaryIO, size: int) -> DescribedFile:
        """Open one of the format's files."""

    def check(self, schema: pa.Schema) -> None:
        super().check(schema)
        self.stored_schema(schema)

    def stored_schema(self, schema: pa.Schema) -> pa.Schema:
        """Return the schema that the files have, or raise for a column that they cannot hold."""
        fields = []
        for field in schema:
            try:
                fields.append(self.stored_field(field))
            except UnwritableError as reason:
                raise UsageError(f'Cannot write column "{field.name}": {reason}.') from None
        return pa.schema(fields)

    def stored_field(self, field: pa.Field) -> pa.Field:
        """Choose how to store a column, or a member of a struct."""
        return pa.field(field.name, self.stored_type(field.type))

    def stored_type(self, kind: pa.DataType) -> pa.DataType:
        kind = unwrap(kind)
        if pa.types.is_struct(kind):
            return pa.struct(map(self.stored_field, kind))
        if pa.types.is_map(kind):
            return pa.map_(self.stored_type(kind.key_type), self.stored_type(kind.item_type))
        if is_list(kind):
            return pa.list_(self.stored_type(kind.value_type))
        if is_text(kind) or kind == pa.uuid():
            return pa.string()
        if is_binary(kind):
            return pa.binary()
        if pa.types.is_decimal(kind):
            scale = max(kind.scale, 0)
            precision = max(kind.precision - kind.scale, 0) + scale
            kind = (pa.decimal128 if precision <= 38 else pa.decimal256)(precision, scale)
        if (stored := self.stored_leaf(_WIDER.get(kind, kind))) is None:
            raise UnwritableError(
                f"{self.title} has no type for {kind}. Convert the column or leave it out"
            )
        return stored

    def join(self, sources: Iterable[BinaryIO], sink: BinaryIO, schema: pa.Schema) -> None:
        with self.writer(sink, schema, joined=False) as write:
            for source in sources:
                self.copy_rows(source, write, schema)

    def copy_rows(self, source: BinaryIO, write: Write, schema: pa.Schema) -> None:
        """Decode a whole file, and write its rows again."""
        for table in self._rows(source, self.stored_schema(schema)):
            write(table)

    def _rows(self, source: BinaryIO, stored: pa.Schema) -> Iterator[pa.Table]:
        size = source.seek(0, 2)
        with naming("A part of the output", self.title):
            for table in self.file(source, size).read(0, size, stored, stored):
                yield conform(table, stored)

    def inspect_foreign(self, store: Store, parts: Sequence[Status]) -> Foreign:
        if (part := next((each for each in parts if each.size), None)) is None:
            return Foreign()
        with store.open(part.path) as stream, naming(store.url(part.path), self.title):
            return Foreign(pa.schema(self.file(stream, part.size).fields))
