"""Plain text, one row for each line or delimited record."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import pyarrow as pa

from etl.errors import UsageError
from etl.formats.delimiters import can_find_undecoded
from etl.formats.reader import Files, Known, Reader, Selection
from etl.formats.records import Records, read_records
from etl.formats.splits import FileSplit
from etl.values.arrays import to_arrow


@dataclass(frozen=True)
class TextReader(Reader):
    """The reader behind `etl.read_text`."""

    name = "text"

    encoding: str
    delimiter: str | None
    with_offset: bool

    def identity(self) -> list[Any]:
        return [[self.encoding, self.delimiter, self.with_offset]]

    def inspect(self, files: Files, known: Known) -> Self:
        fields = [pa.field("line", pa.string(), nullable=False)]
        if self.with_offset:
            fields.append(pa.field("offset", pa.int64(), nullable=False))
        return replace(self, schema=pa.schema(fields))

    def splittable(self, file: FileSplit) -> bool:
        return super().splittable(file) and can_find_undecoded(self.delimiter, self.encoding)

    def read(self, split: FileSplit, selection: Selection) -> Iterator[pa.Table]:
        options = self.request.options
        with self.open(split) as stream:
            batches = read_records(stream, split, options, self.encoding, self.delimiter)
            yield from map(self._table, batches)

    def _table(self, batch: Records) -> pa.Table:
        columns = [batch.strings()]
        if self.with_offset:
            columns.append(to_arrow(batch.offsets))
        return pa.Table.from_arrays(columns, schema=self.schema)


def check_delimiter(delimiter: str | bytes | None, encoding: str) -> str | None:
    """Return a record delimiter as text, or raise if the encoding cannot hold it."""
    if delimiter is None:
        return None
    try:
        text = delimiter.decode(encoding) if isinstance(delimiter, bytes) else delimiter
        if isinstance(text, str) and text and text.encode(encoding):
            return text
    except UnicodeError:
        pass
    raise UsageError(f"delimiter= takes one or more characters of {encoding}, not {delimiter!r}.")
