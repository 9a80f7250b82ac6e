"""RFC 4180 CSV in which only NULL is an unquoted empty field."""

from dataclasses import dataclass

import pyarrow as pa

from etl.errors import UsageError
from etl.formats.base import ReadBack
from etl.formats.lines import Lines, require_character
from etl.values import strings
from etl.values.rendering.characters import flag_doubtful, flag_holding, replace
from etl.values.rendering.fields import Field, delimited
from etl.values.spelling import is_binary, is_text, plain, possible_in, to_text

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
        names = self._field(strings.texts(schema.names), len(schema) == 1)
        return (self.delimiter.join(delimited([names], "", "").to_pylist()) + "\n").encode()

    def column(self, array: pa.Array, field: pa.Field, alone: bool) -> Field:
        return self._field(plain(array), alone)

    def records(self, columns: list[Field], names: list[str]) -> pa.Array:
        return delimited(columns, self.delimiter, "\n")

    def read_back(self, schema: pa.Schema, names: list[str]) -> ReadBack:
        from etl.formats.csv.reader import exact_reader

        reader = exact_reader(self.header or names, self.delimiter, '"', None, [self.null])
        return ReadBack(reader, schema)

    def _field(self, array: pa.Array, alone: bool) -> Field:
        """Quote where needed. Only `free` text can be empty or have spaces at its ends."""
        text, free = to_text(array), is_text(array.type) or is_binary(array.type)
        special = '"\r\n\ufeff' + self.delimiter + _OTHER_DELIMITERS * alone
        quoted = flag_holding(text, possible_in(array.type, special))
        escaped = replace(text, {'"': '""'}) if quoted.any() else text
        if free or self.null:
            quoted |= flag_doubtful(text, (self.null, *(_NULL_LIKE if free else ())))
        return Field(escaped, self.null, '"', quoted)
