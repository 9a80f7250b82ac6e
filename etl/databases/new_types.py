"""Sort Arrow's types into the few kinds for which each database names a column type."""

from collections.abc import Callable, Mapping

import pyarrow as pa

from etl.values.spelling import is_binary, is_list, is_text
from etl.values.wrappers import unwrap

_KINDS: dict[str, Callable[[pa.DataType], bool]] = {
    "text": lambda type_: is_text(type_) or pa.types.is_null(type_),
    "binary": is_binary,
    "decimal": pa.types.is_decimal,
    "date": pa.types.is_date,
    "time": pa.types.is_time,
    "timestamp": lambda type_: pa.types.is_timestamp(type_) and not type_.tz,
    "instant": pa.types.is_timestamp,
    "duration": pa.types.is_duration,
    "list": is_list,
    "nested": pa.types.is_nested,
    "float": pa.types.is_float16,
    "uuid": pa.uuid().equals,
}


def kind_of(type_: pa.DataType) -> str:
    """Return one of the kinds above, or else Arrow's own name, such as "uint8" or "double"."""
    type_ = unwrap(type_)
    return next((kind for kind, applies in _KINDS.items() if applies(type_)), str(type_))


def digits_of(type_: pa.DataType) -> tuple[int, int]:
    """Return a precision and a scale, from 0 to the precision, that hold a decimal type."""
    type_ = unwrap(type_)
    return max(type_.precision - min(type_.scale, 0), type_.scale), max(type_.scale, 0)


def named(type_: pa.DataType, names: Mapping[str, str]) -> str:
    """Look a type up by its kind. One that is not listed is written as text."""
    name = names.get(kind_of(type_), names["text"])
    return name.format(*digits_of(type_)) if kind_of(type_) == "decimal" else name
