"""The exact text of every Arrow value, a column at a time. NULL stays NULL."""

import binascii
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.errors import EtlError
from etl.values import strings
from etl.values.arrays import (
    byte_lengths,
    from_offsets,
    list_offsets,
    number,
    offsets_and_bytes,
    offsets_of,
    only,
    present,
    to_arrow,
    to_numpy,
)
from etl.values.nested import LIST_LAYOUTS, children, with_children
from etl.values.numbers import decimal_type
from etl.values.rendering.characters import replace
from etl.values.rendering.digits import spell_booleans, spell_decimals, spell_integers
from etl.values.rendering.fields import Field, joined
from etl.values.rendering.floats import spell_floats
from etl.values.rendering.moments import FRACTION_DIGITS, spell_moments
from etl.values.strings import amend, concat, fill, literal

_WORTH_LOADING = 200_000  # Arrow's casts spell so many values sooner than a kernel is loaded.
_TEXT_IDS = {kind.id for kind in (pa.string(), pa.large_string(), pa.string_view())}
_BINARY_IDS = {kind.id for kind in (pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(1))}
_JSON_ESCAPES = {
    "\\": "\\\\",
    '"': '\\"',
    **{chr(code): f"\\u{code:04x}" for code in range(32)},
    **{"\n": "\\n", "\r": "\\r", "\t": "\\t"},
}

_values_met = 0


class UnwritableError(EtlError):
    """A type or value has no text. The caller adds the column's name."""


def is_text(kind: pa.DataType) -> bool:
    """Whether values are strings."""
    return kind.id in _TEXT_IDS


def is_binary(kind: pa.DataType) -> bool:
    """Whether values are bytes."""
    return kind.id in _BINARY_IDS


def is_number(kind: pa.DataType) -> bool:
    """Whether values are integers, floats or decimals."""
    types = pa.types
    return bool(types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind))


def is_moment(kind: pa.DataType) -> bool:
    """Whether values are dates or timestamps."""
    return bool(pa.types.is_date(kind) or pa.types.is_timestamp(kind))


def is_bare_in_json(kind: pa.DataType) -> bool:
    """Whether JSON spells values without quotes."""
    return is_number(kind) or bool(pa.types.is_boolean(kind) or pa.types.is_nested(kind))


def possible_in(kind: pa.DataType, characters: str) -> str:
    """Return those of the characters that the text of a type may hold."""
    if is_number(kind) or is_moment(kind) or pa.types.is_boolean(kind):
        return "".join(each for each in characters if each.isalnum() or each in "+-.: ")
    return characters


def is_list(kind: pa.DataType) -> bool:
    """Whether values are lists, in any of Arrow's layouts. A map is not one."""
    return type(kind) in LIST_LAYOUTS or bool(pa.types.is_fixed_size_list(kind))


def without_views(kind: pa.DataType) -> pa.DataType:
    """Return a type without the views and run-end encodings for which Arrow lacks kernels."""
    if pa.types.is_run_end_encoded(kind):
        return without_views(kind.value_type)
    if pa.types.is_struct(kind) or pa.types.is_map(kind):
        return with_children(kind, [f.with_type(without_views(f.type)) for f in children(kind)])
    if is_list(kind):
        items = without_views(kind.value_type)
        view = pa.types.is_list_view(kind) or pa.types.is_large_list_view(kind)
        return pa.large_list(items) if view or items != kind.value_type else kind
    if pa.types.is_string_view(kind):
        return pa.large_string()
    return pa.large_binary() if pa.types.is_binary_view(kind) else kind


def entries(maps: pa.Array) -> pa.Array:
    """View maps as lists of structs, each with a key and a value."""
    # Arrow's `view` gives values of the null type a wrong length.
    kind, buffers = pa.list_(maps.type.field(0)), maps.buffers()[:2]
    return pa.Array.from_buffers(kind, len(maps), buffers, -1, maps.offset, [maps.values])


def plain(array: pa.Array) -> pa.Array:
    """Take off the wrappers that change how values are stored, not what they are."""
    if pa.types.is_dictionary(array.type):
        # Arrow's `take` has no kernel for views.
        known = array.dictionary
        return plain(known.cast(without_views(known.type)).take(array.indices))
    if pa.types.is_run_end_encoded(array.type):
        return plain(pc.run_end_decode(array))
    if isinstance(array.type, pa.BaseExtensionType) and array.type != pa.uuid():
        return plain(array.storage)
    return array


def to_text(array: pa.Array) -> pa.Array:
    """Spell values as a delimited file holds them. Nested values are JSON."""
    global _values_met
    array = plain(array)
    _values_met += len(array)
    for applies, attempt in _KERNELS if _values_met > _WORTH_LOADING else ():
        if applies(array.type) and (text := attempt(array)) is not None:
            return text
    for applies, spell in _SPELLINGS:
        if applies(array.type):
            return spell(array)
    raise UnwritableError(f"the type {array.type} has no text form")


def to_json(array: pa.Array) -> pa.Array:
    """Spell values as JSON, and NULL as `null`. Numbers keep every digit."""
    field = json_field(array)
    return _text_of([field], ["", ""]) if field.quote else fill(field.text, field.null)


def json_field(array: pa.Array) -> Field:
    """Spell values as JSON, but for the quotes and the `null` that joining them adds."""
    array = plain(array)
    text = to_text(array)
    if is_bare_in_json(array.type):
        return Field(text, "null")
    return Field(replace(text, _JSON_ESCAPES) if is_text(array.type) else text, "null", '"')


def json_gaps(names: list[str], end: str = "") -> list[str]:
    """Return what goes before each value of an object with these keys, and after the last."""
    escapes = str.maketrans(_JSON_ESCAPES)
    first, *others = (f'"{name.translate(escapes)}":' for name in names)
    return ["{" + first, *("," + key for key in others), "}" + end]


def hex_digits(array: pa.Array) -> pa.Array:
    """Spell bytes as pairs of lower-case hex digits."""
    array = array.cast(pa.binary())
    offsets, content = offsets_and_bytes(array)
    return from_offsets(pa.string(), 2 * offsets, binascii.hexlify(content.data), present(array))


def _cast(array: pa.Array) -> pa.Array:
    return array.cast(pa.string())


def _text_of(fields: list[Field], gaps: list[str]) -> pa.Array:
    return _cast(joined(fields, gaps))


def _signed(negative: pa.Array, text: pa.Array) -> pa.Array:
    return amend(text, negative, lambda values: concat("-", values))


def _float(array: pa.Array) -> pa.Array:
    """Give the shortest digits that read back equal, and never the look of an integer."""
    text = _cast(array)
    whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
    text = amend(text, whole, lambda values: concat(values, ".0"))
    if strings.occurring(text, "n"):
        # Java, and so Hive and Spark, knows only these spellings. Other readers take them too.
        text = pc.replace_substring(pc.replace_substring(text, "inf", "Infinity"), "nan", "NaN")
    return text


def _decimal(array: pa.Array) -> pa.Array:
    scale = array.type.scale
    if 0 <= scale <= 6:  # Arrow turns to exponents outside this range.
        return _cast(array)
    text = _cast(array.view(decimal_type(array.type.bit_width, array.type.precision, 0)))
    if scale < 0:
        return amend(text, pc.not_equal(text, literal("0")), lambda v: concat(v, "0" * -scale))
    digits = pc.ascii_lpad(pc.ascii_ltrim(text, "-"), scale + 1, "0")
    return _signed(pc.starts_with(text, "-"), pc.binary_replace_slice(digits, -scale, -scale, "."))


def _moment(array: pa.Array) -> pa.Array:
    if pa.types.is_timestamp(array.type) and array.type.tz:
        # A local offset would be cut to whole minutes, which moves old instants.
        return concat(_moment(array.view(pa.timestamp(array.type.unit))), "Z")
    text = _cast(array)
    if strings.occurring(text, "<"):  # Arrow's "<value out of range>"
        raise UnwritableError(f"a value is outside the range in which {array.type} has a text form")
    return text


def _duration(array: pa.Array) -> pa.Array:
    """Spell as [-]HH:MM:SS.fff with any number of hours, as MySQL and PostgreSQL do."""
    digits = FRACTION_DIGITS[array.type.unit]
    ticks = array.view(pa.int64())
    # Unsigned, because the lowest int64 has no positive twin.
    rest = np.abs(to_numpy(ticks, np.int64))
    rest, fraction = np.divmod(rest.view(np.uint64), 10**digits)
    rest, seconds = np.divmod(rest, 60)
    hours, minutes = np.divmod(rest, 60)
    fields = [(hours, 2), (minutes, 2), (seconds, 2), (fraction, digits)]
    padded = [pc.ascii_lpad(_cast(to_arrow(v)), width, "0") for v, width in fields]
    text = concat(*padded[:3], separator=":")
    text = concat(text, padded[3], separator=".") if digits else text
    return _signed(pc.less(ticks, number(0)), only(text, present(array)))


def _base64(array: pa.Array) -> pa.Array:
    """Encode all values in one call, each padded with zeros to whole groups of three bytes."""
    array = array.cast(pa.binary())
    padding = -byte_lengths(array) % 3
    raw = from_offsets(pa.string(), *offsets_and_bytes(array))
    zeros = from_offsets(pa.string(), offsets_of(padding), bytes(int(padding.sum())))
    offsets, padded = offsets_and_bytes(concat(raw, zeros))
    encoded = binascii.b2a_base64(padded.data, newline=False)
    characters = np.frombuffer(encoded, np.uint8).copy()
    bounds = offsets // 3 * 4
    for back in (1, 2):
        characters[bounds[1:][padding >= back] - back] = ord("=")
    return from_offsets(pa.string(), bounds, characters, present(array))


def _uuid(array: pa.Array) -> pa.Array:
    text = hex_digits(array.storage)
    for position in (20, 16, 12, 8):
        text = pc.binary_replace_slice(text, position, position, "-")
    return text


def enclosed(lists: pa.Array, items: pa.Array, opening: str, closing: str) -> pa.Array:
    """Join `items`, the texts of the flattened `lists`, list by list."""
    grouped = pa.LargeListArray.from_arrays(to_arrow(list_offsets(lists)), items)
    return only(concat(opening, pc.binary_join(grouped, literal(",")), closing), present(lists))


def _list(array: pa.Array) -> pa.Array:
    return enclosed(array, to_json(array.flatten()), "[", "]")


def _map(array: pa.Array) -> pa.Array:
    lists = entries(array)
    keys, items = lists.flatten().flatten()
    pairs = _text_of([json_field(to_text(keys)), json_field(items)], ["", ":", ""])
    return enclosed(lists, pairs, "{", "}")


def _struct(array: pa.Array) -> pa.Array:
    if not array.type.num_fields:
        return only(pa.repeat(literal("{}"), len(array)), present(array))
    fields = [json_field(child) for child in array.flatten()]
    return only(_text_of(fields, json_gaps(array.type.names)), present(array))


# A kernel may decline a column, which is then spelt in the general way below.
_KERNELS: list[tuple[Callable[[pa.DataType], bool], Callable[[pa.Array], pa.Array | None]]] = [
    (pa.types.is_integer, spell_integers),
    (pa.types.is_boolean, spell_booleans),
    (pa.types.is_floating, spell_floats),
    (pa.types.is_decimal, spell_decimals),
    (is_moment, spell_moments),
]
_SPELLINGS: list[tuple[Callable[[pa.DataType], bool], Callable[[pa.Array], pa.Array]]] = [
    (is_text, _cast),
    (pa.types.is_integer, _cast),
    (pa.types.is_boolean, _cast),
    (pa.types.is_null, _cast),
    (pa.types.is_floating, _float),
    (pa.types.is_decimal, _decimal),
    (is_moment, _moment),
    (pa.types.is_time, _moment),
    (pa.types.is_duration, _duration),
    (is_binary, _base64),
    (pa.uuid().equals, _uuid),
    (pa.types.is_map, _map),
    (pa.types.is_struct, _struct),
    (is_list, _list),
]
