"""Open an Office Open XML workbook: a zip archive of XML parts."""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from itertools import chain, repeat
from typing import BinaryIO
from xml.etree import ElementTree

import pyarrow as pa
import pyarrow.compute as pc

from etl.errors import EtlError
from etl.formats.decoding import HEAD_SIZE, TextFile
from etl.formats.excel.cells import FORMULA, NUMBER, UNCOMPUTED, Cells, DamageError
from etl.formats.excel.number_formats import NumberFormats
from etl.formats.excel.sheet_xml import scan
from etl.formats.zips import ZIP_DAMAGE, name_of, open_member
from etl.values.arrays import is_true, to_arrow
from etl.values.strings import texts

# A sample needs only the first pieces, and after those larger ones cost less.
_PIECES = [1 << 19] * 4
_LATER_PIECES = 4 << 20
_DIMENSION = re.compile(rb"""[<:]dimension\s+ref=["']([A-Z]{1,3})\d+(?::([A-Z]{1,3})\d+)?["']""")
_SMALL_PART = 64 << 20
_PLACEHOLDER = texts(["0"])


class Xlsx:
    """A workbook whose sheets are read from its stream as often as it is asked for their cells."""

    def __init__(self, stream: BinaryIO, path: str, longest: int) -> None:
        self._stream, self._path, self._longest = stream, path, longest
        try:
            members = zipfile.ZipFile(stream).infolist()
        except ZIP_DAMAGE as error:
            raise DamageError(error) from None
        self._members = {name_of(each).lower(): each for each in members}
        main = self._related("").get("officeDocument") if "_rels/.rels" in self._members else None
        if not main or not main.endswith(".xml"):
            raise EtlError(
                f"{path} is a zip archive, but no xlsx workbook. If it is an ods or xlsb one, "
                "save it as xlsx first."
            )
        book, parts = self._tree(main), self._related(main)
        targets = [(each, parts.get(_link(each), "")) for each in book.iterfind("{*}sheets/*")]
        sheets = [(each, part) for each, part in targets if "chartsheets/" not in part]
        self.names = [each.get("name", "") for each, _ in sheets]
        self.visible = [each.get("state", "visible") == "visible" for each, _ in sheets]
        self._parts = [part for _, part in sheets]
        self.formats = self._formats(parts.get("styles"), _is_set(book, "workbookPr", "date1904"))
        self._computed_on_load = _is_set(book, "calcPr", "fullCalcOnLoad")
        self._columns: dict[int, tuple[int, int]] = {}
        self._strings = pa.nulls(0, pa.large_string())
        table = parts.get("sharedStrings")
        self._more_strings = scan(self._xml(table), longest) if table else iter(())

    def cells(self, sheet: int) -> Iterator[Cells]:
        pieces = self._xml(self._parts[sheet])
        head = next(pieces, b"")
        if used := _DIMENSION.search(head, 0, 1 << 14):
            self._columns[sheet] = _column(used[1]), _column(used[2] or used[1])
        yield from self._with_results(scan(chain([head], pieces), self._longest))
        if len(self._strings):
            for _ in self._more_strings:  # Their checksum comes after the last.
                pass

    def columns(self, sheet: int) -> tuple[int, int] | None:
        return self._columns.get(sheet)

    def strings(self, count: int) -> pa.Array:
        if count > len(self._strings):
            held, total = [self._strings], len(self._strings)
            for more in self._more_strings:
                held.append(more.texts.cast(pa.large_string()))
                # Doubling keeps the copying linear.
                if (total := total + len(more.texts)) >= max(count, 2 * len(self._strings)):
                    break
            if total < count:
                raise DamageError("a cell refers to a string that it does not have")
            self._strings = pa.concat_arrays(held)
        return self._strings

    def _with_results(self, batches: Iterator[Cells]) -> Iterator[Cells]:
        """Tell the results of formulas from placeholders.

        XlsxWriter saves 0 for each, and asks that they be computed when the workbook is opened.
        Any other number shows that its caller has supplied the results.
        """
        has_results = not self._computed_on_load
        for cells in batches:
            if (is_formula := cells.kinds == FORMULA).any():
                if not has_results:
                    saved = cells.texts.filter(to_arrow(is_formula))
                    has_results = not is_true(pc.is_in(saved, _PLACEHOLDER)).all()
                cells.kinds[is_formula] = NUMBER if has_results else UNCOMPUTED
            yield cells

    def _bytes(self, part: str) -> Iterator[bytes]:
        if (member := self._members.get(part.lower())) is None:
            raise DamageError(f"it lacks the part {part!r}")
        try:
            file = open_member(self._stream, member)
            for size in chain(_PIECES, repeat(_LATER_PIECES)):
                if not (piece := file.read(size)):
                    return
                yield piece
        except ZIP_DAMAGE as error:
            raise DamageError(error) from None

    def _xml(self, part: str) -> Iterator[bytes]:
        pieces = self._bytes(part)
        head = next(pieces, b"")
        file = TextFile.of(self._path, head[:HEAD_SIZE], "utf-8")
        pieces = chain([head[file.start :]], pieces)
        yield from pieces if file.encoding == "utf-8" else file.transcode(pieces, skip=False)

    def _tree(self, part: str) -> ElementTree.Element:
        """Parse one of the small parts."""
        parser, size = ElementTree.XMLParser(), 0
        try:
            for piece in self._bytes(part):
                if (size := size + len(piece)) > max(self._longest, _SMALL_PART):
                    raise DamageError(f"the part {part} is longer than max_record_size")
                parser.feed(piece)
            root: ElementTree.Element = parser.close()
        except ElementTree.ParseError as error:
            raise DamageError(f"{part}: {error}") from None
        return root

    def _related(self, part: str) -> dict[str, str]:
        """Name the parts that a part refers to, by each link's id and by its kind."""
        folder, name = posixpath.split(part)
        return {
            key: posixpath.normpath(posixpath.join("/", folder, link.get("Target", ""))).lstrip("/")
            for link in self._tree(posixpath.join(folder, "_rels", f"{name}.rels"))
            for key in (link.get("Id", ""), link.get("Type", "").rpartition("/")[2])
        }

    def _formats(self, part: str | None, from_1904: bool) -> NumberFormats:
        styles = self._tree(part) if part else ElementTree.Element("")
        try:
            codes = {
                int(each.get("numFmtId", 0)): each.get("formatCode", "")
                for each in styles.iterfind("{*}numFmts/*")
            }
            of_styles = [int(each.get("numFmtId", 0)) for each in styles.iterfind("{*}cellXfs/*")]
        except ValueError as error:
            raise DamageError(f"{part}: {error}") from None
        return NumberFormats(of_styles, codes, from_1904)


def _is_set(book: ElementTree.Element, tag: str, flag: str) -> bool:
    return any(each.get(flag) in ("1", "true") for each in book.iterfind("{*}" + tag))


def _link(sheet: ElementTree.Element) -> str:
    """Return the id of the link to a sheet's part. Its namespace differs in strict workbooks."""
    return next((value for name, value in sheet.items() if name.endswith("}id")), "")


def _column(letters: bytes) -> int:
    return sum((letter & 0x1F) * 26**power for power, letter in enumerate(letters[::-1])) - 1
