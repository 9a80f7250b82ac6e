"""Choose a new column's type among the few that a database is sure to have."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from etl.databases import new_types

# The next type that holds a kind's values, for a database that has none of that kind.
_WIDER = {
    "bool": "int16",
    "int8": "int16",
    "uint8": "int16",
    "int16": "int32",
    "uint16": "int32",
    "int32": "int64",
    "uint32": "int64",
    "float": "double",
    "instant": "timestamp",
}
_DIGITS = {"int64": 19, "uint64": 20}
_SPELT = {"uuid": 36, "duration": 40, "time": 18, "date": 10, "timestamp": 32, "decimal": 160}
_OTHER_KEY_LENGTH = 20


@dataclass(frozen=True)
class TypeChoice:
    """`names` has a type for some kinds of `new_types.kind_of`, among them "text".

    Those of "short text" and "short binary" take a length. Unlike the long ones, they can be keys.
    """

    names: Mapping[str, str]
    most_digits: int
    key_length: int

    def __call__(self, type_: pa.DataType, key: Sequence[pa.DataType] = ()) -> str:
        kind = self._kind(type_)
        if kind in ("text", "binary") and key:
            long = sum(self._kind(each) in ("text", "binary") for each in key)
            room = self.key_length - _OTHER_KEY_LENGTH * (len(key) - long)
            return self.names[f"short {kind}"].format(room // long)
        if kind == "decimal" or (kind in _DIGITS and kind not in self.names):
            digits = (_DIGITS[kind], 0) if kind in _DIGITS else new_types.digits_of(type_)
            if digits[0] <= self.most_digits:
                return self.names["decimal"].format(*digits)
            return self.names["short text"].format(_SPELT["decimal"])
        return self.names.get(kind) or self.names["short text"].format(_SPELT[kind])

    def _kind(self, type_: pa.DataType) -> str:
        kind = new_types.kind_of(type_)
        while kind not in self.names and kind in _WIDER:
            kind = _WIDER[kind]
        return kind if kind in (*self.names, *_DIGITS, *_SPELT) else "text"
