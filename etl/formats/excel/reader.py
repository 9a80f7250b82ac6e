"""Read a sheet of each workbook, by the rules of CSV for titles, headers, types and bad rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, BinaryIO, Self, cast

from etl.errors import EtlError
from etl.formats.csv import notes
from etl.formats.csv.reader import CsvReader
from etl.formats.csv.records import BadRecord
from etl.formats.csv.spans import Spans
from etl.formats.csv.structure import Structure
from etl.formats.excel.as_csv import NO_RESULT, SheetText
from etl.formats.excel.cells import DamageError, Workbook
from etl.formats.excel.sheets import choose_sheet
from etl.formats.excel.xls import Xls
from etl.formats.excel.xlsx import Xlsx
from etl.formats.reader import Files, Known
from etl.formats.splits import FileSplit
from etl.formats.zips import MEMBER_START

_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"


@dataclass(frozen=True)
class ExcelReader(CsvReader):
    """The reader behind `etl.read_excel`. `extents` keeps the columns that each sheet uses."""

    name = "excel"

    sheet: str | int | None = None
    extents: dict[tuple[str, int, str], list[int]] = field(default_factory=dict, compare=False)

    def identity(self) -> list[Any]:
        return [*super().identity(), self.sheet]

    def splittable(self, file: FileSplit) -> bool:
        return False

    def codec(self, split: FileSplit) -> str | None:
        return None

    def inspect(self, files: Files, known: Known) -> Self:
        reader, known = replace(self, extents={}), replace(known, written_as=None)
        found = CsvReader.inspect(reader, files, known)
        if (
            self.options.header is None
            and found.first_file
            and not found.first_file.structure.header
        ):
            # `SheetText` must know that there is no header, to keep each column in its place.
            reader = replace(reader, options=replace(self.options, header=False))
            return CsvReader.inspect(reader, files, known)
        return found

    @contextmanager
    def open(self, split: FileSplit) -> Iterator[BinaryIO]:
        with super().open(split) as stream:
            try:
                book = self._workbook(stream, split.path)
                sheet = choose_sheet(book, self.sheet, split.path)
                extent = self.extents.setdefault((split.path, split.size, split.version), [])
                yield cast(BinaryIO, SheetText(book, sheet, self.options, extent))
            except DamageError as error:
                raise EtlError(
                    f"{split.path}: the workbook is cut off or damaged ({error}). Copy the file "
                    "again, or open it in a spreadsheet program and save it."
                ) from None

    def _workbook(self, stream: BinaryIO, path: str) -> Workbook:
        signature = stream.read(len(MEMBER_START))
        stream.seek(0)
        if signature == MEMBER_START:
            return Xlsx(stream, path, self.request.options.max_record_size)
        if signature == _COMPOUND_FILE:
            return Xls(stream, path)
        if MEMBER_START.startswith(signature):
            raise DamageError(f"it has {len(signature)} bytes")
        raise EtlError(
            f"{path} is no xlsx or xls workbook, whatever its name says. If it is delimited "
            "text, use etl.read_csv. Else open it in a spreadsheet program, and save it as xlsx."
        )

    @property
    def _spans(self) -> Spans:
        return _SheetSpans(self.open, self.request.options, self.options, self.first_file)


class _SheetSpans(Spans):
    """Speaks of a sheet and its rows, in place of the text that stands for them."""

    def _sniff(self, head: bytes, start: int, complete: bool) -> Structure | None:
        if (structure := super()._sniff(head, start, complete)) is None:
            return None
        if structure.trailing and not self.options.names:  # The last column has values further on.
            names = (*structure.names, f"column_{structure.width}")
            structure = replace(structure, names=names, trailing=False)
        # In CSV, an empty line among those of a single column is a NULL.
        return replace(structure, skip_empty=self.options.empty_rows == "skip")

    def _notes(self, stream: BinaryIO, structure: Structure) -> list[str]:
        text = cast(SheetText, stream)
        names = [f'"{name}"' for name in text.book.names]
        opening = f"The sheet is {names.pop(text.sheet)}"
        said = notes.on_structure(replace(structure, skip_empty=False), opening)
        others = ", ".join(names)
        return said + [f"These sheets are not read (see sheet=): {others}."] * bool(others)

    def _place(self, stream: BinaryIO, bad: BadRecord, line: int) -> str:
        text = cast(SheetText, stream)
        return f'sheet "{text.book.names[text.sheet]}", row {text.row_at(bad.offset)}'

    def _restated(self, stream: BinaryIO, bad: BadRecord) -> BadRecord:
        reason = bad.reason
        if reason.startswith(f"0x{NO_RESULT.hex()} "):
            reason = (
                "a formula has no result, as the program that wrote the workbook computed none. "
                "Open it in a spreadsheet program, recalculate it, and save it."
            )
        row = cast(SheetText, stream).row_at(bad.offset)
        return BadRecord(row, reason, bad.column, bad.record.replace(NO_RESULT, b"="))
