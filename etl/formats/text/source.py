"""Plain text, one row for each line or delimited record."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from etl.errors import UsageError
from etl.formats.decoding import check_encoding
from etl.formats.delimiters import findable
from etl.formats.options import FileArguments, Paths
from etl.formats.records import Records, read_records
from etl.formats.splits import FileSplit
from etl.sources.files.source import FileSource, Known, Layout
from etl.values.arrays import to_arrow
from etl.values.strings import literal


class TextSource(FileSource[Layout]):
    """The source behind `etl.read_text`."""

    name = "text"

    def __init__(
        self,
        paths: Paths,
        arguments: FileArguments,
        *,
        encoding: str = "utf-8",
        delimiter: str | None = None,
        with_offset: bool = False,
        with_path: bool = False,
    ) -> None:
        super().__init__(paths, arguments)
        self._encoding = check_encoding(encoding)
        self._delimiter = _check_delimiter(delimiter, self._encoding)
        self._with_offset = with_offset
        self._with_path = with_path

    def format_options(self) -> Any:
        return [self._encoding, self._delimiter, self._with_offset, self._with_path]

    def inspect(self, files: Sequence[FileSplit], known: Known) -> Layout:
        fields = [pa.field("line", pa.string(), nullable=False)]
        if self._with_offset:
            fields.append(pa.field("offset", pa.int64(), nullable=False))
        if self._with_path:
            fields.append(pa.field("path", pa.string(), nullable=False))
        return Layout(pa.schema(fields))

    def splittable(self, file: FileSplit) -> bool:
        return super().splittable(file) and findable(self._delimiter, self._encoding)

    def read_split(self, split: FileSplit) -> Iterator[pa.Table]:
        with self.open(split) as stream:
            batches = read_records(stream, split, self.options, self._encoding, self._delimiter)
            yield from map(partial(self._table, split.path), batches)

    def _table(self, path: str, batch: Records) -> pa.Table:
        columns = {"line": batch.strings()}
        if self._with_offset:
            columns["offset"] = to_arrow(batch.offsets)
        if self._with_path:
            columns["path"] = pa.repeat(literal(path), len(batch))
        return pa.Table.from_arrays(list(columns.values()), names=list(columns))


def _check_delimiter(delimiter: str | bytes | None, encoding: str) -> str | None:
    if delimiter is None:
        return None
    try:
        text = delimiter.decode(encoding) if isinstance(delimiter, bytes) else delimiter
        if isinstance(text, str) and text and text.encode(encoding):
            return text
    except UnicodeError:
        pass
    raise UsageError(f"delimiter= takes one or more characters of {encoding}, not {delimiter!r}.")
