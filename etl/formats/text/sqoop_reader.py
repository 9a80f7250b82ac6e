"""Read Sqoop's text, which has neither names nor types, as the rows of a given table."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from etl.errors import EtlError, UsageError, plural
from etl.formats.reader import Files, Known, Reader, Selection
from etl.formats.records import read_records
from etl.formats.splits import FileSplit
from etl.formats.stream import too_long
from etl.formats.text.sqoop import SqoopText, from_java_text
from etl.formats.text.sqoop_fields import Fields, Marks, cut
from etl.values import strings
from etl.values.arrays import Vector, byte_lengths, present, to_arrow
from etl.values.batches import no_columns
from etl.values.json_values import parse_any
from etl.values.misfits import misfit_rows
from etl.values.spelling import is_binary, is_text
from etl.values.wrappers import unwrap

SKIPPED = "-"
"""Stands among the columns for a field that is not wanted."""
# What PostgreSQL's COPY and mysqlimport take for NULL or for a quoted field.
_MEANINGFUL_TO_LOADERS = r'|\\N|NULL|"(?s:.*)'
_ENCLOSERS = ("enclosed_by", "optionally_enclosed_by")


@dataclass(frozen=True)
class Column:
    """What one field of each record is.

    `is_string` chooses its marker for NULL. If it `takes_any_type`, the manifest's type wins.
    """

    name: str
    type: pa.DataType
    is_string: bool
    takes_any_type: bool = False
    may_be_null: bool = True


@dataclass(frozen=True)
class _Place:
    """Where some text lies in its file: the offset of each line, and the number of the first."""

    split: FileSplit
    text: bytes
    terminator: bytes
    offsets: Vector
    first_line: int

    def lines_before(self, position: int) -> int:
        return self.text.count(self.terminator, 0, position)

    def error(self, position: int, reason: str) -> EtlError:
        line = self.lines_before(position)
        at = f"byte {self.offsets[line]}" if self.split.start else f"line {self.first_line + line}"
        return EtlError(f"{self.split.path}, {at}: {reason}")


@dataclass(frozen=True)
class SqoopReader(Reader):
    """The reader behind `etl export`.

    Attributes
    ----------
    columns
        One for each field, in order. Those that Hive's folders hold have no field.
    given
        Options of `SqoopText`. The others are as the manifest says, or else Sqoop's defaults.
    by_name
        Whether `columns` are only the table's own order, which the manifest may contradict.
    zone
        The time zone of a moment that is written without one.
    doubts_header, doubts_loader
        Whether to refuse a first record that has the columns' names, and text that a database's
        own loader would read in another way. Neither holds for this package's outputs.
    """

    name = "text"

    columns: tuple[Column, ...]
    given: Mapping[str, str | None]
    by_name: bool = False
    encoding: str = "utf-8"
    zone: str = "UTC"
    doubts_header: bool = True
    doubts_loader: bool = False
    style: SqoopText = field(default_factory=SqoopText)
    written_as: Mapping[str, Any] | None = None

    def identity(self) -> list[Any]:
        columns = [[each.name, str(each.type)] for each in self.columns]
        return [columns, asdict(self.style), self.encoding, self.zone]

    def inspect(self, files: Files, known: Known) -> Self:
        in_folders = {name.casefold() for name in known.in_folders}
        columns = [each for each in self.columns if each.name.casefold() not in in_folders]
        found = replace(self, style=_style(self.given, known.written_as))
        if known.written_as:
            found = replace(found, written_as=known.written_as)
            found = replace(found, doubts_header=False, doubts_loader=False)
            columns = self._as_written(columns, known.types)
        schema = pa.schema((each.name, each.type) for each in columns if each.name != SKIPPED)
        return replace(found, columns=tuple(columns), schema=schema)

    def splittable(self, file: FileSplit) -> bool:
        """After an escape or an encloser, a terminator may be part of a value."""
        style = self.style
        is_plain = not (style.escaped_by or style.enclosed_by or style.optionally_enclosed_by)
        return is_plain and self.encoding == "utf-8" and super().splittable(file)

    def read(self, split: FileSplit, selection: Selection) -> Iterator[pa.Table]:
        wanted = self.wanted(selection).names
        for found, place in self._records(split):
            firsts, starts = self._full_records(found, place)
            if self.doubts_header and len(firsts) and not (place.offsets[0] or starts[0]):
                self._refuse_header(found.values[: len(self.columns)].to_pylist(), place)
            values = {
                column.name: self._typed(
                    column, found.values.take(to_arrow(firsts + at)), starts, place
                )
                for at, column in enumerate(self.columns)
                if column.name in wanted
            }
            yield pa.table(values) if values else no_columns(len(firsts))

    @property
    def _is_plain_text(self) -> bool:
        """Whether `write_text` wrote the files without Sqoop's style."""
        return self.written_as is not None and "style" not in self.written_as

    def _as_written(self, columns: list[Column], written: pa.Schema) -> list[Column]:
        """Take from the manifest what the text does not show."""
        names = [each.name.casefold() for each in columns]
        theirs = [name.casefold() for name in written.names]
        moved = any(name in names and names.index(name) != at for at, name in enumerate(theirs))
        if self.by_name and (moved or len(names) != len(theirs)):
            raise UsageError(
                f"The files hold the columns {','.join(written.names)}, and the table has "
                f"{','.join(each.name for each in columns)}. Name the table's column for each "
                f'field in turn with --columns, and "{SKIPPED}" for a field to leave out.'
            )
        if len(names) != len(theirs):
            return columns  # The first record shows the fault.
        return [
            Column(
                column.name,
                unwrap(each.type) if column.takes_any_type else column.type,
                is_string=is_text(unwrap(each.type)),
                may_be_null=each.nullable,
            )
            for column, each in zip(columns, written, strict=True)
        ]

    def _records(self, split: FileSplit) -> Iterator[tuple[Fields, _Place]]:
        """Yield the split's records in batches. One that goes on in the next batch is held back."""
        options, ending = self.request.options, self.style.lines_terminated_by
        marks, terminator = Marks.of(self.style, not self.written_as), ending.encode()
        place = _Place(split, b"", terminator, np.empty(0, np.int64), 1)
        with self.open(split) as stream:
            for lines in read_records(stream, split, options, self.encoding, ending):
                text = b"".join([place.text, lines.span(), terminator])
                if marks.skips_breaks and not place.text:
                    text = text.lstrip(b"\r\n") if ending != "\r" else text.lstrip(b"\n")
                place = replace(place, text=text, offsets=np.append(place.offsets, lines.offsets))
                found = cut(text, marks)
                yield found, place
                rest = int(found.starts[-1])
                if found.malformed:
                    raise place.error(
                        rest,
                        "text follows the closing encloser of a field. Check --input-enclosed-by "
                        "and --input-escaped-by.",
                    )
                done = len(place.offsets) - text.count(terminator, rest)
                place = _Place(
                    split, text[rest:], terminator, place.offsets[done:], place.first_line + done
                )
                if len(place.text) > options.max_record_size:
                    raise too_long(split.path, place.offsets[0], options)
        if place.text:
            raise place.error(
                0,
                "the file ends inside this record, after an opening encloser or an escape. Is it "
                "cut off? If not, check --input-enclosed-by and --input-escaped-by.",
            )

    def _full_records(self, found: Fields, place: _Place) -> tuple[Vector, Vector]:
        """Return the first field and byte of each record, leaving out the blank lines."""
        firsts, starts, widths = found.firsts[:-1], found.starts[:-1], np.diff(found.firsts)
        width = len(self.columns)
        is_blank = (widths == 1) & (byte_lengths(found.values)[firsts] == 0)
        # In a file of one column, a blank line is a value.
        if width == 1 and (self.written_as or self.style.lines_terminated_by == "\n"):
            is_blank[:] = False
        for row in np.flatnonzero((widths != width) & ~is_blank)[:1]:
            names = ",".join(each.name for each in self.columns)
            advice = (
                f'in --columns, with "{SKIPPED}" for a field to leave out. If a value holds the '
                "delimiter, give --input-optionally-enclosed-by or --input-escaped-by"
                if widths[row] > width
                else "in --columns"
            )
            raise place.error(
                starts[row],
                f"the record has {plural(widths[row], 'field')} for {plural(width, 'column')} "
                f"({names}). Check --input-fields-terminated-by, which is "
                f"{self.style.fields_terminated_by!r}, or name each field {advice}.",
            )
        return firsts[~is_blank], starts[~is_blank]

    def _refuse_header(self, first: list[str], place: _Place) -> None:
        names = {each.name.casefold() for each in self.columns}
        if {str(each).strip(' "').casefold() for each in first} == names:
            raise place.error(
                0,
                "this looks like a header, which Sqoop's text does not have. Give --from csv to "
                "read CSV with a header, or --from text if the line is a row.",
            )

    def _typed(self, column: Column, text: pa.Array, starts: Vector, place: _Place) -> pa.Array:
        null = self.style.null_string if column.is_string else self.style.null_non_string
        # In Hadoop's plain text, a marker that has been escaped is a value.
        is_value = self._is_plain_text and null == f"{self.style.escaped_by}N"
        markers = [null] * (column.may_be_null and not is_value)
        # Sqoop makes NULL of no bytes too, which would not give back what was imported.
        markers += [""] * (not (is_text(column.type) or is_binary(column.type)))
        markers += [""] * (is_text(column.type) and not (column.is_string or self.written_as))
        text = strings.null_if(text, markers)
        if self.doubts_loader and is_text(column.type):
            for row in np.flatnonzero(present(strings.matching(text, _MEANINGFUL_TO_LOADERS)))[:1]:
                raise place.error(
                    starts[row],
                    f'column "{column.name}" holds {text[row].as_py()[:60]!r}, which Sqoop\'s '
                    "--direct may read as NULL or as quoted. Leave out --direct, and say what is "
                    "meant with --input-null-string and --input-optionally-enclosed-by.",
                )
        if (values := self._parse(text, column.type)) is not None:
            return values
        [row] = misfit_rows(text, lambda some: self._parse(some, column.type), every=False)
        value = text[row].as_py()
        advice = "Check the order of the fields, which --columns gives."
        if value.lower() in ("\\n", "n", "null"):
            marker = (self.style.escaped_by or "\\") + "N" if value == "N" else value
            java = marker.replace("\\", "\\\\")
            advice = (
                f"If that is NULL, give --input-null-non-string '{java}' and --input-null-string."
            )
        raise place.error(
            starts[row],
            f'column "{column.name}" is {column.type}, which cannot hold {value[:60]!r}. {advice}',
        )

    def _parse(self, text: pa.Array, kind: pa.DataType) -> pa.Array | None:
        try:
            if self._is_plain_text:
                return parse_any(text, kind)
            return from_java_text(text, kind, self.zone)
        except ValueError:
            return None


def _style(given: Mapping[str, str | None], written_as: Mapping[str, Any] | None) -> SqoopText:
    options: dict[str, Any] = {}
    if written_as and "style" in written_as:
        options = {each.name: written_as.get(each.name, each.default) for each in fields(SqoopText)}
    elif written_as:  # Hadoop's plain text.
        null, escape = written_as["null"], written_as["escape"]
        if escape and escape in null and null != f"{escape}N":
            raise UsageError(
                f"The files' marker for NULL, {null!r}, cannot be told from an escaped value. "
                "Write them with another, or as Parquet."
            )
        options = dict.fromkeys(("null_string", "null_non_string"), null)
        options |= {"fields_terminated_by": written_as["delimiter"], "escaped_by": escape}
    if given.keys() & _ENCLOSERS:
        options |= dict.fromkeys(_ENCLOSERS)
    options.update(given)
    return SqoopText(**options)
