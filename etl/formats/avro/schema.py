"""Turn an Avro schema into a tree that has the Arrow type of each of its parts."""

import json
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from etl.errors import EtlError
from etl.formats.described import union_members

PRIMITIVES = {
    "null": pa.null(),
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "bytes": pa.binary(),
    "string": pa.string(),
}
LOGICAL = {
    ("int", "date"): pa.date32(),
    ("int", "time-millis"): pa.time32("ms"),
    ("long", "time-micros"): pa.time64("us"),
    ("long", "timestamp-millis"): pa.timestamp("ms", "UTC"),
    ("long", "timestamp-micros"): pa.timestamp("us", "UTC"),
    ("long", "timestamp-nanos"): pa.timestamp("ns", "UTC"),
    ("long", "local-timestamp-millis"): pa.timestamp("ms"),
    ("long", "local-timestamp-micros"): pa.timestamp("us"),
    ("long", "local-timestamp-nanos"): pa.timestamp("ns"),
}
_LOGICAL_FIXED = {(16, "uuid"): pa.uuid(), (12, "duration"): pa.month_day_nano_interval()}
_PROMOTED = {("int", "long"): pa.int64(), ("double", "float"): pa.float64()}
_MOST_DIGITS = 76


@dataclass(frozen=True)
class Node:
    """One type in a schema.

    Attributes
    ----------
    kind
        Avro's name for it, such as "long", "record" or "union". A map is an "array" of entries.
    children
        A record's fields, an array's item, or a union's branches.
    size, symbols
        The bytes of a "fixed", and the names of an "enum".
    null_branch
        For a type that stands in a union with "null" alone, the place of "null" there.
    """

    kind: str
    type: pa.DataType
    children: list["Node"] = field(default_factory=list)
    size: int = 0
    symbols: tuple[str, ...] = ()
    null_branch: int | None = None


def parse(text: bytes) -> Node:
    """Return the record that each row is. Any other type becomes a record of one column."""
    try:
        root = _Parser().node(json.loads(text), "")
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
        raise OSError(f"its schema is not valid ({error!r})") from None
    return root if root.kind == "record" else _record({"value": root})


def _record(fields: dict[str, Node]) -> Node:
    kind = pa.struct((name, node.type) for name, node in fields.items())
    return Node("record", kind, list(fields.values()))


class _Parser:
    def __init__(self) -> None:
        self._named: dict[str, Node | None] = {}  # None, while a record's fields are being read

    def node(self, schema: Any, namespace: str) -> Node:
        if isinstance(schema, list):
            return _union([self.node(branch, namespace) for branch in schema])
        if isinstance(schema, str):
            schema = {"type": schema}
        kind = schema["type"]
        if not isinstance(kind, str):
            return self.node(kind, namespace)
        if kind in PRIMITIVES:
            logical = LOGICAL.get((kind, str(schema.get("logicalType"))), PRIMITIVES[kind])
            return Node(kind, _decimal(schema, logical) if kind == "bytes" else logical)
        if kind == "array":
            item = self.node(schema["items"], namespace)
            return Node(kind, pa.list_(item.type), [item])
        if kind == "map":
            key, value = Node("string", pa.string()), self.node(schema["values"], namespace)
            entry = _record({"key": key, "value": value})
            return Node("array", pa.map_(key.type, value.type), [entry])
        if kind in ("record", "error", "enum", "fixed"):
            name = _full_name(schema["name"], schema.get("namespace", namespace))
            self._named[name] = None
            self._named[name] = node = self._defined(schema, name.rpartition(".")[0])
            return node
        name = _full_name(kind, namespace)
        if (named := self._named[name if name in self._named else kind]) is None:
            raise EtlError(f'its record "{name}" holds itself, which no column of a table can.')
        return named

    def _defined(self, schema: Any, namespace: str) -> Node:
        if schema["type"] == "enum":
            return Node("enum", pa.string(), symbols=tuple(map(str, schema["symbols"])))
        if schema["type"] == "fixed":
            if (size := int(schema["size"])) < 0:
                raise ValueError("a size is negative")
            plain = _LOGICAL_FIXED.get((size, str(schema.get("logicalType"))), pa.binary(size))
            return Node("fixed", _decimal(schema, plain), size=size)
        fields = {each["name"]: self.node(each["type"], namespace) for each in schema["fields"]}
        if len(fields) < len(schema["fields"]):
            raise ValueError("two fields have one name")
        return _record(fields)


def _full_name(name: str, namespace: str | None) -> str:
    return name if "." in name or not namespace else f"{namespace}.{name}"


def _decimal(schema: Any, otherwise: pa.DataType) -> pa.DataType:
    """Return a decimal's type. The specification has readers ignore one that is not valid."""
    if schema.get("logicalType") != "decimal":
        return otherwise
    precision, scale = int(schema.get("precision", 0)), int(schema.get("scale", 0))
    if not precision or not 0 <= scale <= precision:
        return otherwise
    # BigQuery declares 77 digits. A value that has them all is refused when it is read.
    return (pa.decimal128 if precision <= 38 else pa.decimal256)(
        min(precision, _MOST_DIGITS), scale
    )


def _union(branches: list[Node]) -> Node:
    if any(each.kind == "union" or each.null_branch is not None for each in branches):
        raise ValueError("a union holds a union")
    members = [each for each in branches if each.kind != "null"]
    if len(members) == 1 and len(branches) == 2:
        return replace(members[0], null_branch=int(branches[0] is members[0]))
    types = [each.type for each in members]
    if len(types) < 2:
        return Node("union", types[0] if types else pa.null(), branches)
    plain = sorted(each.kind if each.type == PRIMITIVES.get(each.kind) else "" for each in members)
    promoted = _PROMOTED.get((plain[0], plain[1])) if len(plain) == 2 else None
    return Node("union", union_members(types) if promoted is None else promoted, branches)
