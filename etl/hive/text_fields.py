"""Turn lines into values, by the rules of Hive's LazySimpleSerDe.

A line may have too few fields or too many, and a field that is not of its type is NULL.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.errors import EtlError
from etl.hive.layout import TextLayout
from etl.values import octets, strings
from etl.values.arrays import (
    byte_lengths,
    is_true,
    list_offsets,
    offsets_of,
    only,
    present,
    to_arrow,
)
from etl.values.batches import no_columns
from etl.values.casting import build_lists, cast_or_null
from etl.values.parsing import parse_or_null, parse_usual

# While a line is cut, bytes that UTF-8 never has stand for the characters that are escaped.
_HIDDEN = b"\xff"
_FIRST_STAND_IN = 0xC0
_WIDE_DECIMAL = pa.decimal256(76, 38)


@dataclass(frozen=True)
class FieldParser:
    layout: TextLayout

    def parse(self, lines: pa.Array, wanted: Mapping[int, pa.Field]) -> pa.Table:
        """Return the fields at the `wanted` positions of each line."""
        if not wanted:
            return no_columns(len(lines))
        fields = self._split(self._hide_escaped(lines.view(pa.binary())), 0)
        columns = {}
        for at, field in wanted.items():
            try:
                columns[field.name] = self._values(_item(fields, at), field.type, 1)
            except EtlError as error:
                raise EtlError(f'column "{field.name}" {error}') from None
        return pa.table(columns)

    @property
    def _separators(self) -> str:
        return self.layout.delimiter + self.layout.nested

    @property
    def _stand_ins(self) -> dict[bytes, bytes]:
        """The escape comes first, as one that is itself escaped hides nothing."""
        special = dict.fromkeys((self.layout.escape or "") + self._separators)
        return {c.encode(): _HIDDEN + bytes([_FIRST_STAND_IN + i]) for i, c in enumerate(special)}

    def _hide_escaped(self, text: pa.Array) -> pa.Array:
        if escape := self.layout.escape:
            content = bytes(strings.content(text))
            for character, stand_in in self._stand_ins.items():
                if (escaped := escape.encode() + character) in content:
                    text = pc.replace_substring(text, escaped, stand_in)
        return text

    def _unescaped(self, text: pa.Array) -> pa.Array:
        if escape := self.layout.escape:
            if strings.occurring(text, escape):
                text = pc.replace_substring(text, f"{escape}n", "\n")
                text = pc.replace_substring(text, f"{escape}r", "\r")
                text = pc.replace_substring_regex(text, rf"(?s)\x{ord(escape):02x}(.)", r"\1")
            if _HIDDEN in bytes(strings.content(text)):
                for character, stand_in in self._stand_ins.items():
                    text = pc.replace_substring(text, stand_in, character)
        return text.view(pa.string())

    def _split(self, text: pa.Array, depth: int, most: int | None = None) -> pa.Array:
        if depth >= len(self._separators):
            raise EtlError("is nested more deeply than Hive's text has separators for.")
        return pc.split_pattern(text, self._separators[depth], max_splits=most)

    def _values(self, text: pa.Array, kind: pa.DataType, depth: int) -> pa.Array:
        marker = self._hide_escaped(strings.texts([self.layout.null]).view(pa.binary()))[0]
        text = only(text, present(text) & ~is_true(pc.equal(text, marker)))
        if pa.types.is_struct(kind):
            parts = self._split(text, depth)
            members = [self._values(_item(parts, i), f.type, depth + 1) for i, f in enumerate(kind)]
            return pa.StructArray.from_arrays(members, fields=list(kind), mask=text.is_null())
        if pa.types.is_nested(kind):
            return self._collections(text, kind, depth)
        return self._leaves(self._unescaped(text), kind)

    def _collections(self, text: pa.Array, kind: pa.DataType, depth: int) -> pa.Array:
        parts = self._split(only(text, present(text) & (byte_lengths(text) > 0)), depth)
        offsets, items = list_offsets(parts), parts.flatten()
        if not pa.types.is_map(kind):
            items = self._values(items, kind.value_type, depth + 1)
            return build_lists(kind, offsets, items, present(text))
        pairs = self._split(items, depth + 1, most=1)
        keys = self._values(_item(pairs, 0), kind.key_type, depth + 2)
        values = self._values(_item(pairs, 1), kind.item_type, depth + 2)
        kept = present(keys)
        members = [each.filter(to_arrow(kept)) for each in (keys, values)]
        entries = pa.StructArray.from_arrays(members, fields=list(kind.field(0).type))
        return build_lists(kind, offsets_of(kept)[offsets], entries, present(text))

    def _leaves(self, text: pa.Array, kind: pa.DataType) -> pa.Array:
        if pa.types.is_string(kind):
            return text
        if pa.types.is_binary(kind):
            return pc.coalesce(octets.from_base64(text), text.view(kind))
        if pa.types.is_boolean(kind):
            words = "(?i)true|false" + "|[tf10]" * self.layout.more_booleans
            return parse_or_null(strings.matching(text, words), kind)
        if (usual := parse_usual(text, kind)) is not None:
            return usual
        if pa.types.is_integer(kind):  # Hive cuts a fraction off.
            digits = strings.matching(text, r"[+-]?\d+(\.\d*)?")
            return parse_or_null(pc.replace_substring_regex(digits, r"\.\d*", ""), kind)
        text = pc.ascii_trim_whitespace(text)
        if pa.types.is_decimal(kind):
            wide = parse_or_null(text, _WIDE_DECIMAL)
            return cast_or_null(pc.round(wide, kind.scale, "half_towards_infinity"), kind)
        values = parse_or_null(text, kind)
        if pa.types.is_timestamp(kind) and values.null_count > text.null_count:
            finer = strings.matching(text, r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{6}0*[1-9]\d*")
            if (present(finer) & ~present(values)).any():
                raise EtlError(
                    f"has timestamps that {kind} cannot hold. Read it as text, or in nanoseconds, "
                    "with schema=."
                )
        return values


def _item(lists: pa.Array, position: int) -> pa.Array:
    """Pick one item of each list, or NULL where that is too short."""
    offsets = list_offsets(lists)
    exists = np.diff(offsets) > position
    return lists.flatten().take(to_arrow((offsets[:-1] + position) * exists, exists))
