"""Read Hive's delimited text, from text files or from the values of SequenceFiles."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import pyarrow as pa

from etl.formats.delimiters import can_find_undecoded
from etl.formats.described import naming
from etl.formats.reader import Files, Known, Reader, Selection
from etl.formats.records import read_records
from etl.formats.sequencefile.reader import SequenceFile
from etl.formats.splits import FileSplit
from etl.hive.layout import TextLayout
from etl.hive.text_fields import FieldParser

_VALUE = pa.schema({"value": pa.string()})


@dataclass(frozen=True)
class HiveTextReader(Reader):
    """Fields match the table's columns by position."""

    name = "text"

    layout: TextLayout

    def inspect(self, files: Files, known: Known) -> Self:
        return replace(self, schema=known.types)

    def splittable(self, file: FileSplit) -> bool:
        layout = self.layout
        is_plain = layout.header_lines < 2 and can_find_undecoded(None, layout.encoding)
        return is_plain and super().splittable(file)

    def read(self, split: FileSplit, selection: Selection) -> Iterator[pa.Table]:
        parser, names = FieldParser(self.layout), set(selection.schema.names)
        wanted = {at: field for at, field in enumerate(self.schema) if field.name in names}
        to_skip = 0 if split.start else self.layout.header_lines
        for lines in self._lines(split):
            with naming(split.path, "delimited text"):
                table = parser.parse(lines[to_skip:], wanted)
            to_skip = max(to_skip - len(lines), 0)
            yield table

    def _lines(self, split: FileSplit) -> Iterator[pa.Array]:
        with self.open(split) as stream:
            for records in read_records(stream, split, self.request.options, self.layout.encoding):
                yield records.strings()


@dataclass(frozen=True)
class HiveSequenceReader(HiveTextReader):
    """Each record's value is a line, and its key means nothing."""

    name = "sequencefile"

    def codec(self, split: FileSplit) -> None:
        """The file names its own codec."""

    def _lines(self, split: FileSplit) -> Iterator[pa.Array]:
        with self.open(split) as stream, naming(split.path, "a SequenceFile"):
            file = SequenceFile(stream, split.size, ())
            for table in file.read(split.start, split.end, _VALUE, _VALUE):
                yield from table["value"].chunks
