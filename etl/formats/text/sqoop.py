"""Sqoop's delimited text, byte for byte wherever those bytes have only one meaning."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.errors import EtlError, UsageError
from etl.formats.base import Foreign, ReadBack
from etl.formats.lines import Lines, excerpt, require_character
from etl.formats.text.foreign import count_fields
from etl.storage.base import Status, Store
from etl.values import strings
from etl.values.arrays import number, present, to_arrow, to_numpy, whole
from etl.values.casting import cast
from etl.values.json_values import parse_any
from etl.values.misfits import require_all
from etl.values.octets import from_hex, sized
from etl.values.parsing import parse_or_null
from etl.values.rendering import characters
from etl.values.rendering.fields import Field, delimited
from etl.values.spelling import hex_digits, is_binary, is_text, plain, possible_in, to_text
from etl.values.strings import amend, concat, literal

_ESCAPING = "--escaped-by '\\\\'"
_HIVE_DELIMITERS = r"[\n\r\x01]"


@dataclass(frozen=True)
class SqoopText:
    r"""Sqoop's way to write text, for `write_text(style=...)`. The options are Sqoop's flags.

    A value that Sqoop would write so that it cannot be read back is an error.

    Parameters
    ----------
    fields_terminated_by, lines_terminated_by : str
        One character each.
    enclosed_by, optionally_enclosed_by : str, optional
        A quote for every field, or for those that hold a terminator.
    escaped_by : str, optional
        Goes before itself and the quote or, where there is no quote, before the terminators.
    null_string, null_non_string : str
        NULL in text columns, and in all others.
    hive_delims_replacement : str, optional
        Takes the place of LF, CR and 0x01 in text columns. "" drops them.
    multiline : bool
        Whether an escaped or enclosed value may hold a line break. Hive cannot read one.

    Examples
    --------
    >>> style = etl.SqoopText(fields_terminated_by="|", enclosed_by='"')
    >>> orders = etl.read_sql("sqlite:///shop.db", "orders", where="id = 1")
    >>> _ = orders.write_text("orders.txt", style=style, single_file=True)
    >>> open("orders.txt").read()
    '"1"|"north"|"1"\n'
    """

    fields_terminated_by: str = ","
    lines_terminated_by: str = "\n"
    enclosed_by: str | None = None
    optionally_enclosed_by: str | None = None
    escaped_by: str | None = None
    null_string: str = "null"
    null_non_string: str = "null"
    hive_delims_replacement: str | None = None
    multiline: bool = True

    def __post_init__(self) -> None:
        if self.enclosed_by and self.optionally_enclosed_by:
            raise UsageError("Give enclosed_by or optionally_enclosed_by, not both.")
        taken = ""
        for name in ("fields_terminated_by", "lines_terminated_by"):
            require_character(name, getattr(self, name), taken)
            taken += getattr(self, name)
        for name in ("enclosed_by", "optionally_enclosed_by", "escaped_by"):
            if (value := getattr(self, name)) is not None:
                require_character(name, value, taken)
                taken += value
        if set(self.null_string + self.null_non_string) & set(self._terminators):
            raise UsageError("A null marker cannot hold the field or line terminator.")

    @property
    def _quote(self) -> str | None:
        return self.enclosed_by or self.optionally_enclosed_by

    @property
    def _terminators(self) -> str:
        return self.fields_terminated_by + self.lines_terminated_by


@dataclass(frozen=True)
class Sqoop(SqoopText, Lines):
    """The format that a `SqoopText` describes."""

    name = "text"
    hadoop_names = True
    separators = ("fields_terminated_by", "escaped_by", "enclosed_by", "optionally_enclosed_by")

    style: str = "sqoop"
    compression: str | None = None

    def column(self, array: pa.Array, field: pa.Field, alone: bool) -> Field:
        array = plain(array)
        text, flag, null = java_text(array), "--null-non-string", self.null_non_string
        if is_text(array.type):
            flag, null = "--null-string", self.null_string
            if (replacement := self.hive_delims_replacement) is not None:
                text = without_hive_delimiters(text, replacement)
        if (field.nullable or text.null_count) and pc.equal(text, literal(null)).true_count:
            raise EtlError(
                f'Column "{field.name}" holds the text "{null}", which is also the marker for '
                f"NULL. Choose another marker with {flag}, or use {self._lossless}."
            )
        marks = self._terminators + (self._quote or "") + (self.escaped_by or "") + "\n\r"
        if not (possible_in(array.type, marks) or self.enclosed_by or set(null) & set(marks)):
            return Field(text, null)
        text = strings.fill(text, null)
        if ambiguity := self._ambiguity(text):
            mask, what = ambiguity
            flags = list(self._remedies(text, is_text(array.type)))
            flags += ["another --fields-terminated-by"] * (what == "delimiter")
            raise EtlError(
                f'Column "{field.name}" holds {excerpt(text, mask)}, whose {what} would break the '
                f"record. Use {', or '.join([*flags, self._lossless])}."
            )
        if escape := self.escaped_by:
            special = escape + (self._quote or self._terminators)
            text = characters.replace(text, {c: escape + c for c in special})
        if quote := self.optionally_enclosed_by:
            return Field(text, quote=quote, quoted=characters.flag_holding(text, self._terminators))
        return Field(text, quote=self.enclosed_by or "")

    def records(self, columns: list[Field], names: list[str]) -> pa.Array:
        return delimited(columns, self.fields_terminated_by, self.lines_terminated_by)

    def inspect_foreign(self, store: Store, parts: Sequence[Status]) -> Foreign:
        marks = self.fields_terminated_by, self.lines_terminated_by
        return count_fields(store, parts, *marks, escaped=bool(self.escaped_by or self._quote))

    def unreadable_option(self) -> str | None:
        other_ends = self.lines_terminated_by != "\n"
        return super().unreadable_option() or ("line terminator" if other_ends else None)

    def read_back(self, schema: pa.Schema, names: list[str]) -> ReadBack:
        from etl.formats.csv.reader import exact_reader

        reader = exact_reader(names, self.fields_terminated_by, self._quote, self.escaped_by, [])
        texts = pa.schema((f.name, pa.string()) if f.name in names else f for f in schema)
        return ReadBack(reader, texts, self._parse)

    def _parse(self, field: pa.Field, column: pa.ChunkedArray) -> pa.Array:
        """Undo `column`, once the quotes and escapes are gone."""
        kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
        text, null = whole(column), self.null_string if is_text(kind) else self.null_non_string
        if field.nullable:
            text = strings.null_if(text, [null])
        try:
            return cast(from_java_text(text, kind), field.type)
        except ValueError:
            raise EtlError(
                f'Column "{field.name}" holds text that is not {kind}. Use the columns, separators '
                'and null markers that it was written with, or import afresh with mode="overwrite".'
            ) from None

    def _ambiguities(self, text: pa.Array) -> Iterator[tuple[pa.Array | None, str]]:
        """Mark the values that each kind of character would keep from being read back."""
        quote = self._quote
        if not self.multiline:
            yield characters.contains(text, "\n\r"), "line break"
        if not quote and not self.escaped_by:
            yield characters.contains(text, self.fields_terminated_by), "delimiter"
            yield characters.contains(text, self.lines_terminated_by), "line terminator"
        if quote and not self.escaped_by and (mask := characters.contains(text, quote)) is not None:
            if not self.enclosed_by:  # Inside a field that is not enclosed, a quote is literal.
                wrapped = characters.contains(text, self._terminators)
                opening = pc.starts_with(text, quote)
                mask = opening if wrapped is None else pc.or_(opening, pc.and_(mask, wrapped))
            yield mask, "quote"
        # Hadoop ends a line at a CR too, and Sqoop neither escapes nor optionally encloses one.
        if self.lines_terminated_by == "\n" and not self.enclosed_by:
            mask = None if self.fields_terminated_by == "\r" else characters.contains(text, "\r")
            if quote and mask is not None:
                wrapped = characters.contains(text, self._terminators)
                mask = mask if wrapped is None else pc.and_not(mask, wrapped)
            yield mask, "carriage return"

    def _ambiguity(self, text: pa.Array) -> tuple[pa.Array, str] | None:
        found = ((mask, what) for mask, what in self._ambiguities(text) if mask is not None)
        return next(((mask, what) for mask, what in found if mask.true_count), None)

    def _remedies(self, text: pa.Array, is_text_column: bool) -> Iterator[str]:
        """Name the flags that can be added to this style's, and that make `text` unambiguous."""
        free = not set('\\"') & set(self._terminators) and self._quote != "\\"
        if free and not self.escaped_by and not replace(self, escaped_by="\\")._ambiguity(text):
            yield _ESCAPING
        elif free and self.multiline and not self._quote:
            yield "--enclosed-by '\"'" + f" {_ESCAPING}" * (not self.escaped_by)
        dropped = without_hive_delimiters(text, "")
        if is_text_column and not self._ambiguity(dropped):
            yield "--hive-drop-import-delims"

    @property
    def _lossless(self) -> str:
        """The flags of other formats. `--as-csvfile` goes with no flag of this style."""
        plain_style = replace(self, hive_delims_replacement=None, compression=None) == Sqoop()
        return "--as-csvfile or " * plain_style + "--as-parquetfile"


def without_hive_delimiters(text: pa.Array, replacement: str) -> pa.Array:
    """Replace each LF, CR and 0x01."""
    return pc.replace_substring_regex(text, _HIVE_DELIMITERS, replacement.replace("\\", "\\\\"))


def from_java_text(text: pa.Array, kind: pa.DataType, zone: str = "UTC") -> pa.Array:
    """Undo `java_text`, or raise `ValueError`. A moment without an offset lies in `zone`."""
    if is_binary(kind):
        return require_all(text, sized(from_hex(pc.replace_substring(text, " ", "")), kind))
    if pa.types.is_timestamp(kind) and kind.tz:
        local = parse_or_null(text, pa.timestamp(kind.unit))
        moments = (local if zone == "UTC" else pc.assume_timezone(local, zone)).view(kind)
        if moments.null_count > text.null_count:
            moments = pc.coalesce(moments, parse_or_null(text, kind))
        return require_all(text, moments)
    # Sqoop takes MySQL's TINYINT(1) for a boolean.
    if kind in (pa.bool_(), pa.int8(), pa.uint8()):
        text = pc.replace_substring_regex(text, "(?i)^(true|on)$", "1")
        text = pc.replace_substring_regex(text, "(?i)^(false|off)$", "0")
    return parse_any(text, kind)


def java_text(array: pa.Array) -> pa.Array:
    """Spell values as the `toString` of their JDBC classes does, but never drop a digit."""
    kind = array.type
    if is_binary(kind):
        return pc.ascii_rtrim(pc.replace_substring_regex(hex_digits(array), "(..)", r"\1 "), " ")
    if pa.types.is_timestamp(kind):
        text = to_text(array.view(pa.timestamp(kind.unit)))
        if kind.unit == "s":
            return concat(text, ".0")
        text = pc.ascii_rtrim(text, "0")
        return amend(text, pc.ends_with(text, "."), lambda values: concat(values, "0"))
    text = to_text(array)
    if (pa.types.is_time(kind) or pa.types.is_duration(kind)) and kind.unit != "s":
        return pc.ascii_rtrim(pc.ascii_rtrim(text, "0"), ".")
    if pa.types.is_floating(kind):
        # Java turns to an exponent below 0.001 and from 10,000,000.
        size = np.abs(to_numpy(array.cast(pa.float64()), np.float64))
        extreme = (size > 0) & (size < 1e-3) | (size >= 1e7) & (size < np.inf)
        return amend(text, to_arrow(extreme & present(array)), _scientific)
    return text


def _scientific(text: pa.Array) -> pa.Array:
    """Move the point of each number to after its first digit, as in 1.0E7."""
    pattern = r"(?P<sign>-?)(?P<whole>\d+)\.?(?P<fraction>\d*)e?\+?(?P<exponent>-?\d*)"
    sign, whole, fraction, exponent = pc.extract_regex(text, pattern).flatten()
    digits = pc.ascii_ltrim(concat(whole, fraction), "0")
    shift = pc.subtract(pc.binary_length(digits), pc.binary_length(fraction))
    power = pc.add(pc.ascii_lpad(exponent, 1, "0").cast(pa.int64()), pc.subtract(shift, number(1)))
    mantissa = pc.binary_replace_slice(
        pc.ascii_rpad(pc.ascii_rtrim(digits, "0"), 2, "0"), 1, 1, "."
    )
    return concat(sign, mantissa, "E", power.cast(pa.string()))
