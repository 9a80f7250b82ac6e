"""Hadoop's text: values as they are, between tabs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from etl.errors import EtlError, UsageError
from etl.formats.base import Foreign, ReadBack
from etl.formats.lines import Lines, excerpt, require_character
from etl.formats.text.foreign import count_fields
from etl.storage.base import Status, Store
from etl.values import strings
from etl.values.rendering import characters
from etl.values.rendering.fields import Field, delimited
from etl.values.spelling import possible_in, to_text

# A lone column may hold its own delimiter, so it is read with one that text has no use for.
_NO_DELIMITER = "\x1f"


@dataclass(frozen=True)
class Text(Lines):
    """Delimited text that refuses any value which would not read back."""

    name = "text"
    hadoop_names = True
    separators = ("delimiter", "escape")

    delimiter: str = "\t"
    null: str = "\\N"
    escape: str | None = None
    compression: str | None = None

    def __post_init__(self) -> None:
        require_character("delimiter", self.delimiter, "\r\n")
        if self.escape is not None:
            require_character("escape", self.escape, f'\r\n"{self.delimiter}')
        if not isinstance(self.null, str) or set(self.null) & {"\r", "\n", self.delimiter}:
            raise UsageError("null= must be text without the delimiter or a line break.")

    def column(self, array: pa.Array, field: pa.Field, alone: bool) -> Field:
        text = to_text(array)
        possible = partial(possible_in, array.type)
        breaking = "\n\r" + self.delimiter
        if escape := self.escape:
            text = characters.replace(text, {c: escape + c for c in possible(escape + breaking)})
            if strings.occurring(text, possible('"')):  # A CSV reader would see an opening quote.
                text = strings.amend(
                    text, pc.starts_with(text, '"'), lambda values: strings.concat(escape, values)
                )
        elif (
            mask := characters.contains(text, possible("\n\r" if alone else breaking))
        ) is not None:
            raise EtlError(
                f'Column "{field.name}" holds {excerpt(text, mask)}, whose delimiter or line break '
                'would break the record. Pass escape="\\\\", or write CSV or Parquet.'
            )
        if (field.nullable or text.null_count) and possible(self.null) == self.null:
            mask = pc.equal(text, strings.literal(self.null))
            if mask.true_count:
                remedy = 'escape="\\\\"' if "\\" in self.null and not escape else "another null="
                raise EtlError(
                    f'Column "{field.name}" holds the text "{self.null}", which would read back as '
                    f"NULL. Pass {remedy}, or write CSV or Parquet."
                )
        return Field(text, self.null)

    def records(self, columns: list[Field], names: list[str]) -> pa.Array:
        return delimited(columns, self.delimiter, "\n")

    def inspect_foreign(self, store: Store, parts: Sequence[Status]) -> Foreign:
        return count_fields(store, parts, self.delimiter, "\n", escaped=bool(self.escape))

    def read_back(self, schema: pa.Schema, names: list[str]) -> ReadBack:
        from etl.formats.csv.reader import exact_reader

        delimiter = self.delimiter if len(names) > 1 or self.escape else _NO_DELIMITER
        reader = exact_reader(names, delimiter, None, self.escape, [self.null])
        nullable = pa.schema(field.with_nullable(True) for field in schema)
        return ReadBack(reader, nullable, self._restore)

    def _restore(self, field: pa.Field, column: pa.ChunkedArray) -> pa.ChunkedArray:
        """In a column that cannot be NULL, the marker for NULL is a value like any other."""
        marked = column.null_count and not field.nullable
        return column.fill_null(strings.literal(self.null)) if marked else column
