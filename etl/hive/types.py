"""Hive's types and Arrow's, in both directions."""

import functools
import re
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from etl.errors import ColumnTypeError, UsageError
from etl.values.spelling import is_binary, is_list, is_text
from etl.values.wrappers import unwrap

Columns = Mapping[str, str]
"""The Hive type of each column, in order."""

_PLAIN = {
    "boolean": pa.bool_(),
    "tinyint": pa.int8(),
    "smallint": pa.int16(),
    "int": pa.int32(),
    "bigint": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "string": pa.string(),
    "binary": pa.binary(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
}
_ONLY_READ = {
    "timestamp with local time zone": pa.timestamp("us", "UTC"),
    "void": pa.null(),
}
_SYNONYMS = {"integer": "int", "double precision": "double", "numeric": "decimal"}
_LONGEST = {"char": 255, "varchar": 65535}
_MOST_DIGITS = 38
_TEXTS = ("string", *_LONGEST)
_NUMBERS = ("tinyint", "smallint", "int", "bigint", "decimal", "float", "double")
# Hive has no unsigned integers, no time of day and no UUID.
_NAMES = {kind: name for name, kind in _PLAIN.items()} | {
    pa.uint8(): "smallint",
    pa.uint16(): "int",
    pa.uint32(): "bigint",
    pa.uint64(): "decimal(20,0)",
    pa.float16(): "float",
    pa.date64(): "date",
    pa.uuid(): "string",
    pa.null(): "string",
}
_TOKEN = re.compile(r"`[^`]*`|[<>(),:]|[^<>(),:`]+")


@dataclass(frozen=True)
class HiveType:
    """A parsed type: its `name`, such as "map", and its `sizes` or its named `members`."""

    name: str
    sizes: tuple[int, ...] = ()
    members: tuple[tuple[str, "HiveType"], ...] = ()

    @classmethod
    @functools.lru_cache(maxsize=1024)
    def parse(cls, text: str) -> "HiveType":
        tokens = deque(filter(None, map(str.strip, _TOKEN.findall(text))))
        try:
            parsed = _parse(tokens)
            if not tokens and parsed.arrow is not None:
                return parsed
        except (IndexError, KeyError, TypeError, ValueError):
            pass
        raise UsageError(
            f'"{text}" is not a Hive type that can be used here. There are {", ".join(_PLAIN)}, '
            "decimal(P,S), char(N), varchar(N), array<T>, map<K,V> and struct<NAME:T>."
        )

    def __str__(self) -> str:
        if self.members:
            inner = (f"{name}:{kind}" if name else str(kind) for name, kind in self.members)
            return f"{self.name}<{','.join(inner)}>"
        return f"{self.name}({','.join(map(str, self.sizes))})" if self.sizes else self.name

    @functools.cached_property
    def arrow(self) -> pa.DataType:
        kinds = [kind.arrow for _, kind in self.members]
        match self.name, self.sizes, kinds:
            case "struct", (), [_, *_]:
                return pa.struct((name, kind.arrow) for name, kind in self.members)
            case "array", (), [item]:
                return pa.list_(item)
            case "map", (), [key, item]:
                return pa.map_(key, item)
            case "decimal", (precision, scale), [] if scale <= precision:
                return pa.decimal128(precision, scale)
            case name, (length,), [] if 0 < length <= _LONGEST[name]:
                return pa.string()
        return (_PLAIN | _ONLY_READ)[str(self)]

    def leaves(self) -> list["HiveType"]:
        return [leaf for _, kind in self.members for leaf in kind.leaves()] or [self]

    @property
    def is_writable(self) -> bool:
        return not any(leaf.name in _ONLY_READ for leaf in self.leaves())

    def padded(self, text: pa.Array) -> pa.Array:
        """Fill the values of a CHAR with spaces, as Hive and Spark show them."""
        return pc.utf8_rpad(text, self.sizes[0]) if self.name == "char" else text


def _parse(tokens: deque[str]) -> HiveType:
    name = " ".join(tokens.popleft().lower().split())
    name, sizes, members = _SYNONYMS.get(name, name), list[int](), list[tuple[str, HiveType]]()
    if closing := tokens and {"(": ")", "<": ">"}.get(tokens[0]):
        tokens[0] = ","
        while (mark := tokens.popleft()) == ",":
            if closing == ")":
                sizes.append(int(tokens.popleft()))
                continue
            member = tokens.popleft().strip("`") if name == "struct" else ""
            if member and tokens.popleft() != ":":
                raise ValueError(member)
            members.append((member, _parse(tokens)))
        if mark != closing:
            raise ValueError(mark)
    if name == "decimal":
        sizes += [10, 0][len(sizes) :]
    return HiveType(name, tuple(sizes), tuple(members))


def normalized(text: str) -> str:
    """Spell a type as the metastore does."""
    return str(HiveType.parse(text))


def arrow_type(text: str) -> pa.DataType:
    """Return the type in which a Hive type's values are read and written."""
    return HiveType.parse(text).arrow


def arrow_schema(columns: Columns) -> pa.Schema:
    return pa.schema((name, arrow_type(text)) for name, text in columns.items())


def hive_type(kind: pa.DataType) -> str | None:
    """Choose the Hive type that holds the values of an Arrow type, if there is one."""
    kind = unwrap(kind)
    if pa.types.is_struct(kind):
        names = [field.name.lower() for field in kind]
        is_named = len(set(names)) == len(names) and all(re.fullmatch(r"\w+", n) for n in names)
        members = [f"{name}:" for name in names]
        return _nested("struct", members, [f.type for f in kind]) if names and is_named else None
    if pa.types.is_map(kind):
        if pa.types.is_nested(kind.key_type):
            return None
        return _nested("map", ["", ""], [kind.key_type, kind.item_type])
    if is_list(kind):
        return _nested("array", [""], [kind.value_type])
    if pa.types.is_decimal(kind):
        scale = max(kind.scale, 0)
        precision = max(kind.precision - kind.scale, 0) + scale
        return f"decimal({precision},{scale})" if precision <= _MOST_DIGITS else None
    if is_text(kind) or pa.types.is_time(kind) or pa.types.is_duration(kind):
        return "string"
    if is_binary(kind):
        return "binary"
    return "timestamp" if pa.types.is_timestamp(kind) else _NAMES.get(kind)


def _nested(name: str, labels: list[str], kinds: list[pa.DataType]) -> str | None:
    inner = [label + own for label, k in zip(labels, kinds, strict=True) if (own := hive_type(k))]
    return f"{name}<{','.join(inner)}>" if len(inner) == len(kinds) else None


def required_type(field: pa.Field) -> str:
    """Do as `hive_type` does, or raise an error that names the column."""
    if (chosen := hive_type(field.type)) is None:
        raise ColumnTypeError(
            f'Cannot write column "{field.name}": Hive has no type for {field.type}. Name one that '
            f'holds its values, as in column_types={{"{field.name}": "string"}}, or leave it out.'
        )
    return chosen


def converts_implicitly(old: str, new: str) -> bool:
    """Whether Hive would turn one type into the other unasked."""
    before, after = HiveType.parse(old), HiveType.parse(new)
    if before.members or after.members:
        return before == after
    if after.name in _TEXTS:
        return before.name not in ("boolean", "binary")
    if before.name in _TEXTS:
        return after.name in ("double", "decimal")
    if before.name in _NUMBERS and after.name in _NUMBERS:
        return _NUMBERS.index(before.name) <= _NUMBERS.index(after.name)
    return before == after


def stored_schema(schema: pa.Schema) -> pa.Schema:
    """Return the schema in which a new table gives back rows of `schema`."""
    return arrow_schema({field.name.lower(): required_type(field) for field in schema})
