"""Write a workbook of one sheet, for people who open results in a spreadsheet.

XlsxWriter and openpyxl take a call for each cell, so the rows' XML is laid out here, by columns.
"""

import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from html import escape
from typing import IO, Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.errors import UsageError
from etl.formats.base import Format, ReadBack, Write
from etl.formats.excel import parts
from etl.formats.excel.cell_xml import HEADER_STYLE, cell_ends, text_ends
from etl.formats.excel.cells import MOST_COLUMNS, MOST_ROWS, column_letters
from etl.values.arrays import to_arrow, whole
from etl.values.batches import rows_per_batch
from etl.values.rendering.fields import Field, joined
from etl.values.schema import empty_table
from etl.values.spelling import UnwritableError, to_text
from etl.values.strings import concat, content, texts

_SHEET_NAME = re.compile(r"(?!')[^\\/?*\[\]:\x00-\x1f\ufffe\uffff]{1,31}(?<!')")
_WIDTH_SAMPLE = 1000
_NARROWEST, _WIDEST = 10, 60
_LARGEST_PART = zipfile.ZIP64_LIMIT - (64 << 20)
_ROWS_AT_ONCE = 1 << 13
_NOT_READ_BACK = (
    "A workbook does not keep the types of its columns, so it can only be written whole. "
    "Keep the rows as Parquet, and write the workbook from that."
)


@dataclass(frozen=True)
class Excel(Format):
    """An xlsx workbook. Rows to be joined are staged as Arrow, as each cell names its row."""

    name = "excel"

    sheet: str = "Sheet1"

    def __post_init__(self) -> None:
        if not (isinstance(self.sheet, str) and _SHEET_NAME.fullmatch(self.sheet)):
            raise UsageError(
                "A sheet's name has 1 to 31 characters, none of \\ / ? * [ ] : and no apostrophe "
                f"at either end, so sheet= cannot be {self.sheet!r}."
            )

    @property
    def suffix(self) -> str:
        return ".xlsx"

    def check(self, schema: pa.Schema) -> None:
        super().check(schema)
        if len(schema) > MOST_COLUMNS:
            raise UsageError(
                f"A sheet holds {MOST_COLUMNS:,} columns, and there are {len(schema):,}. "
                "Select fewer."
            )
        for field in schema:
            _column(pa.nulls(1, field.type), field.name)

    @contextmanager
    def writer(self, sink: BinaryIO, schema: pa.Schema, *, joined: bool) -> Iterator[Write]:
        rows = 0

        def counted(table: pa.Table) -> None:
            nonlocal rows
            if (rows := rows + table.num_rows) >= MOST_ROWS:
                raise UsageError(
                    f"A sheet holds {MOST_ROWS - 1:,} rows under its header, and there are more. "
                    "Nothing was written. Filter or aggregate them, make a workbook for each "
                    "value of a column with partition_by=, or write CSV or Parquet."
                )
            write(table)

        with _staged(sink, schema) if joined else self._workbook(sink, schema) as write:
            yield counted

    def join(self, sources: Iterable[BinaryIO], sink: BinaryIO, schema: pa.Schema) -> None:
        with self.writer(sink, schema, joined=False) as write:
            for source in sources:
                for batch in pa.ipc.open_stream(source):
                    write(pa.Table.from_batches([batch]))

    @contextmanager
    def _workbook(self, sink: BinaryIO, schema: pa.Schema) -> Iterator[Write]:
        with zipfile.ZipFile(sink, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name, xml in parts.around_sheet(escape(self.sheet)).items():
                with archive.open(name, "w") as part:
                    part.write(xml.encode())
            with archive.open(parts.SHEET, "w") as part:
                sheet = _Sheet(part)
                yield sheet.write
                sheet.end(schema)

    def join_whole(self, sources: Iterable[BinaryIO], sink: BinaryIO, schema: pa.Schema) -> None:
        raise UsageError(_NOT_READ_BACK)

    def read_back(self, schema: pa.Schema, names: list[str]) -> ReadBack:
        raise UsageError(_NOT_READ_BACK)


def workbook_options(path: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Complete a write's options: one workbook, unless they ask for a folder of them."""
    if options.get("mode") in ("append", "merge") or options.get("schema_change") == "evolve":
        raise UsageError(_NOT_READ_BACK)
    if "compression" in options:
        raise UsageError("A workbook is compressed inside. Leave out compression=.")
    if re.search(r"(?i)\.(xls[mb]?|xlsx\.\w+)$", path):
        raise UsageError("A workbook is written as xlsx. Let its name end in .xlsx, for Excel.")
    is_folder = options.get("partition_by") or options.get("parts")
    return {"single_file": not is_folder, **options, "parts": options.get("parts") or 1}


@contextmanager
def _staged(sink: BinaryIO, schema: pa.Schema) -> Iterator[Write]:
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with pa.ipc.new_stream(sink, schema, options=options) as stream:
        yield lambda table: stream.write_table(table, rows_per_batch(table))


@dataclass
class _Sheet:
    """The XML of a sheet, which has so many `rows` and bytes so far."""

    part: IO[bytes]
    rows: int = 0
    size: int = 0

    def write(self, table: pa.Table) -> None:
        step, names = min(rows_per_batch(table), _ROWS_AT_ONCE), table.column_names
        for start in range(0, table.num_rows, step):
            some = table.slice(start, step)
            columns = [_column(some[name], name) for name in names]
            if not self.rows:
                self._begin(some)
            self._add(columns)

    def end(self, schema: pa.Schema) -> None:
        if not self.rows:
            self._begin(empty_table(schema))
        self.part.write(parts.SHEET_END.encode())

    def _begin(self, first: pa.Table) -> None:
        names = first.column_names
        widths = [_width(name, whole(first[name][:_WIDTH_SAMPLE])) for name in names]
        self.part.write(parts.sheet_start(widths).encode())
        self._add([text_ends(texts([name]), HEADER_STYLE) for name in names])

    def _add(self, columns: list[pa.Array]) -> None:
        xml = _rows(columns, self.rows + 1)
        self.rows, self.size = self.rows + len(columns[0]), self.size + len(xml)
        if self.size > _LARGEST_PART:
            raise UsageError(
                "The sheet would take over 2 GB, which is too much for a workbook. Write fewer "
                "rows or columns, or write CSV or Parquet."
            )
        self.part.write(xml)


def _rows(columns: list[pa.Array], first: int) -> memoryview:
    """Lay out the ends of cells as rows, of which the first has the number `first`."""
    numbers = to_text(to_arrow(np.arange(first, first + len(columns[0]))))
    cells = [
        Field(concat(f'<c r="{column_letters(index)}', numbers, '"', ends))
        for index, ends in enumerate(columns)
    ]
    gaps = ['<row r="', '">', *[""] * (len(cells) - 1), "</row>"]
    return content(joined([Field(numbers), *cells], gaps))


def _column(array: pa.Array | pa.ChunkedArray, name: str) -> pa.Array:
    try:
        return cell_ends(whole(array))
    except UnwritableError as reason:
        raise UsageError(
            f'Cannot write column "{name}" to a workbook: {reason}. '
            "Convert the column or leave it out."
        ) from None


def _width(name: str, values: pa.Array) -> int:
    """Make room for the first values. Excel shows ##### for a date or number that has none."""
    longest = pc.max(pc.utf8_length(to_text(values))).as_py() or 0
    return min(max(len(name), longest, _NARROWEST), _WIDEST) + 2
