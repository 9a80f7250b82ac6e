"""Infer types from JSON values. Shapes merge, so any cut of the input gives the same answer."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Context, Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from etl.values.json_values import Number

EXACT_IN_FLOAT = 2**53
_MOST_KEYS = 1000
_DEEPEST = 32
_KINDS = {bool: "bool", str: "text", Number: "number", list: "list", dict: "object"}
_DECIMALS = ((38, pa.decimal128), (76, pa.decimal256))
_LENIENT = Context(traps=[])


@dataclass
class Shape:
    """All that was seen in one place of the records: a column, a nested key or a list's items.

    `kinds` names the kinds of value. Numbers add the `traits` "fraction" (not written as an
    integer), "wide" (past int64), "lossy" (changed by a float) and "special" (NaN or infinite),
    and the most digits before and after the point.
    """

    kinds: set[str] = field(default_factory=set)
    traits: set[str] = field(default_factory=set)
    whole: int = 0
    scale: int = 0
    children: dict[str | None, "Shape"] = field(default_factory=dict)

    @classmethod
    def of(cls, kind: pa.DataType) -> "Shape":
        """Return the least shape that has a type, or an empty one if inference never gives it."""
        if pa.types.is_struct(kind):
            return cls({"object"}, children={each.name: cls.of(each.type) for each in kind})
        if pa.types.is_list(kind):
            return cls({"list"}, children={None: cls.of(kind.value_type)})
        if pa.types.is_decimal(kind):
            whole = 0 if pa.types.is_decimal128(kind) else _DECIMALS[0][0] + 1 - kind.scale
            return cls({"number"}, {"fraction", "lossy"}, whole, kind.scale)
        if kind == pa.float64():
            return cls({"number"}, {"fraction"})
        plain = {pa.bool_(): "bool", pa.string(): "text", pa.int64(): "number"}
        return cls({plain[kind]} if kind in plain else set())

    def child(self, key: str | None) -> "Shape":
        """The shape under a key, or that of a list's items for None."""
        return self.children.setdefault(key, Shape())

    def observe(self, values: Sequence[Any], depth: int = 0) -> None:
        """Take in parsed values."""
        types = set(map(type, values))
        self.kinds.update(_KINDS[each] for each in types if each in _KINDS)
        if depth > _DEEPEST:
            self.kinds.add("text")
        if len(self.kinds) != 1:
            return
        if Number in types:
            for number in {value for value in values if type(value) is Number}:
                self._observe_number(number)
        elif list in types:
            items = [item for value in values if type(value) is list for item in value]
            self.child(None).observe(items, depth + 1)
        elif dict in types:
            for key, members in by_key(values).items():
                self.child(key).observe(members, depth + 1)
            self._limit_keys()

    def observe_array(self, array: pa.Array) -> None:
        """Take in values that were read, without loss, as this shape's own type."""
        kind = array.type
        if pa.types.is_struct(kind):
            for member, values in zip(kind, array.flatten(), strict=True):
                if member.name in self.children:
                    self.children[member.name].observe_array(values)
        elif pa.types.is_list(kind):
            self.child(None).observe_array(array.flatten())
        elif array.null_count == len(array):
            return
        elif pa.types.is_string(kind):
            self.kinds.add("text")
        elif self.kinds == {"number"}:
            telling = []
            if pa.types.is_floating(kind):
                finite = array.filter(pc.is_finite(array))
                special = len(finite) < len(array) - array.null_count
                array, telling = finite, _finest(finite) + ["NaN"] * special
            extremes = pc.min_max(array).as_py().values()
            for number in [*telling, *(str(each) for each in extremes if each is not None)]:
                self._observe_number(number)

    def merge(self, other: "Shape") -> None:
        """Take in what was seen later in the input."""
        self.kinds |= other.kinds
        self.traits |= other.traits
        self.whole, self.scale = max(self.whole, other.whole), max(self.scale, other.scale)
        for key, child in other.children.items():
            self.child(key).merge(child)
        self._limit_keys()

    def type(self) -> pa.DataType:
        """The narrowest type that holds every value. Values of mixed kinds are held as text."""
        if not self.kinds:
            return pa.null()
        if self.kinds == {"bool"}:
            return pa.bool_()
        if self.kinds == {"list"}:
            return pa.list_(self.child(None).type())
        if self.kinds == {"object"}:
            return pa.struct((key, child.type()) for key, child in self.children.items())
        return self._number_type() if self.kinds == {"number"} else pa.string()

    def leaves(self) -> int:
        """Count the columns that this type makes, with one for each nested key."""
        nested = self.children.values() if len(self.kinds) == 1 else ()
        return sum(child.leaves() for child in nested) or 1

    def _number_type(self) -> pa.DataType:
        if not self.traits & {"fraction", "wide"}:
            return pa.int64()
        if "lossy" not in self.traits:
            return pa.float64()
        for precision, decimal in _DECIMALS:
            if self.whole + self.scale <= precision and "special" not in self.traits:
                return decimal(precision, self.scale)
        return pa.string()

    def _observe_number(self, text: str) -> None:
        digits = text.lstrip("-")
        if digits in ("NaN", "Infinity"):
            self.traits |= {"fraction", "special"}
            return
        value = Decimal(text, _LENIENT)
        if value.is_nan():  # The exponent is past all bounds.
            self.kinds.add("text")
            return
        if not digits.isdigit():
            self.traits.add("fraction")
            if Decimal(repr(float(text))) != value:
                self.traits.add("lossy")
        elif not -EXACT_IN_FLOAT <= value <= EXACT_IN_FLOAT:
            self.traits |= {"lossy"} if -(2**63) <= value < 2**63 else {"lossy", "wide"}
        if significant := digits.lower().partition("e")[0].replace(".", "").strip("0"):
            self.whole = max(self.whole, value.adjusted() + 1)
            self.scale = max(self.scale, len(significant) - value.adjusted() - 1)

    def _limit_keys(self) -> None:
        # An object keyed by ids would make a field for every id, in every row.
        if len(self.children) > _MOST_KEYS:
            self.kinds.add("text")
            self.children.clear()


def by_key(values: Sequence[Any]) -> dict[str, list[Any]]:
    """Gather the members of objects under their keys, in order of first appearance."""
    members: dict[str, list[Any]] = {}
    for value in values:
        if type(value) is dict:
            for key, member in value.items():
                members.setdefault(key, []).append(member)
    return members


def _finest(floats: pa.Array) -> list[str]:
    """Pick values among which is one with the most digits after the point."""
    texts = pc.unique(floats.drop_null()).cast(pa.string())
    scientific = pc.match_substring(texts, "e")
    plain = texts.filter(pc.and_not(pc.match_substring(texts, "."), scientific))
    picked: list[str] = texts.filter(scientific).to_pylist()
    if len(plain):
        scales = pc.subtract(pc.binary_length(plain), pc.find_substring(plain, "."))
        picked.append(plain[pc.index(scales, pc.max(scales)).as_py()].as_py())
    return picked
