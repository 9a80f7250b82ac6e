"""RFC 4180 CSV in which only NULL is an unquoted empty field."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from etl.errors import UsageError
from etl.formats.base import ReadBack
from etl.formats.lines import Lines, require_character
from etl.values import strings
from etl.values.spelling import is_binary, is_text, plain, to_text

# Other readers take these for NULL unless they are quoted.
_NULL_LIKE = ("", "\\N", "NULL", "null", "NA", "N/A", "n/a", "NaN", "nan")
# A file of one column shows no delimiter, so a reader that detects it would take one of these.
_OTHER_DELIMITERS = ",;|\t\x01"


@dataclass(frozen=True)
class Csv(Lines):
    """CSV that quotes a value only where some reader would otherwise change it."""

    name = "csv"
    ending = ".csv"
    separators = ("delimiter",)

    delimiter: str = ","
    header: bool = True
    null: str = ""
    compression: str | None = None

    def __post_init__(self) -> None:
        require_character("delimiter", self.delimiter, '\r\n"')
        if not isinstance(self.null, str) or set(self.null) & {*'\r\n"', self.delimiter}:
            raise UsageError("null= must be text without the delimiter, a quote or a line break.")

    def heading(self, schema: pa.Schema) -> bytes:
        if not self.header:
            return b""
        names = self._quoted(strings.texts(schema.names), True, len(schema) == 1).to_pylist()
        return (self.delimiter.join(names) + "\n").encode()

    def column(self, array: pa.Array, field: pa.Field, alone: bool) -> pa.Array:
        array = plain(array)
        free = is_text(array.type) or is_binary(array.type)
        return strings.fill(self._quoted(to_text(array), free, alone), self.null)

    def records(self, columns: list[pa.Array], names: list[str]) -> memoryview:
        return strings.records(columns, self.delimiter, "\n")

    def read_back(self, schema: pa.Schema, names: list[str]) -> ReadBack:
        from etl.formats.csv.reader import exact_reader

        reader = exact_reader(self.header or names, self.delimiter, '"', None, [self.null])
        return ReadBack(reader, schema)

    def _quoted(self, text: pa.Array, free: bool, alone: bool) -> pa.Array:
        """Quote where needed. Only `free` text can be empty or have spaces at its ends."""
        others = _OTHER_DELIMITERS if alone else ""
        mask = strings.contains(text, set(f'"\r\n\ufeff{self.delimiter}{others}'))
        doubts = []
        if free or self.null:
            doubts.append(pc.is_in(text, strings.texts([self.null, *(_NULL_LIKE if free else ())])))
        if free:
            doubts += [pc.starts_with(text, " "), pc.ends_with(text, " ")]
        for doubt in doubts:
            mask = doubt if mask is None else pc.or_(mask, doubt)
        if mask is None:
            return text
        return strings.amend(
            text, mask, lambda v: strings.concat('"', strings.replace(v, {'"': '""'}), '"')
        )
