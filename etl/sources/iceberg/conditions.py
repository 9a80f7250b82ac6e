"""Reduce a filter to tests of single columns, of which a row that passes must meet some."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from etl.iceberg.columns import Column
from etl.values.casting import cast
from etl.values.expression_tree import COMPARISONS, Node, to_tree
from etl.values.misfits import MisfitError
from etl.values.spelling import is_binary, is_text

_OPPOSITE = {"=": "<>", "<>": "=", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}
_SWAPPED = str.maketrans("<>", "><")
_Kind = Callable[[pa.DataType], bool]
# For each kind of column, the other kinds of constant with which Arrow compares it exactly.
_COMPARABLE: dict[_Kind, tuple[_Kind, ...]] = {
    pa.types.is_boolean: (),
    pa.types.is_integer: (),
    pa.types.is_floating: (pa.types.is_integer,),
    pa.types.is_decimal: (pa.types.is_integer,),
    pa.types.is_date32: (),
    pa.types.is_time: (),
    pa.types.is_timestamp: (),
    is_text: (),
    is_binary: (),
}


@dataclass(frozen=True, eq=False)
class ColumnTest:
    """A column is "null", "valid" or "nan", or compares by `sign` with one of the `constants`.

    NULL and NaN meet no comparison. Constants are as Iceberg stores them: a date is a number.
    """

    id: int
    sign: str
    constants: tuple[Any, ...] = ()


@dataclass(frozen=True)
class Junction:
    """Holds if all of its parts do, or unless `every` is set, if any does."""

    every: bool
    parts: tuple["Condition", ...]


Condition = ColumnTest | Junction
ALWAYS = Junction(True, ())


def to_condition(filter: pc.Expression, columns: Mapping[str, Column]) -> Condition:
    """Return a condition that each row meets for which the filter is true."""
    tree = to_tree(filter)
    return ALWAYS if tree is None else _of(tree, columns, True)


def _of(node: Node, columns: Mapping[str, Column], outcome: bool) -> Condition:
    """Say what must hold for a node to be true, or to be false. NULL is neither."""
    if (column := _column(node, columns)) and column.field.type == pa.bool_():
        return ColumnTest(column.id, "=", (outcome,))
    if node.kind != "call" or not node.arguments:
        return ALWAYS
    function, (first, *rest) = node.value.removesuffix("_kleene"), node.arguments
    if function == "invert":
        return _of(first, columns, not outcome)
    if function in ("and", "or"):
        parts = [_of(each, columns, outcome) for each in node.arguments]
        return _joined(parts, every=(function == "and") == outcome)
    sign = COMPARISONS.get(function)
    if sign and first.kind == "literal":
        first, rest, sign = rest[0], [first], sign if sign == "<>" else sign.translate(_SWAPPED)
    if (column := _column(first, columns)) is None:
        return ALWAYS
    if sign and rest[0].kind == "literal":
        return _compared(column, sign, rest[0].value, outcome)
    if function == "is_in" and outcome:
        return _among(column, rest[0].value["value_set"].values)
    if function == "is_nan" and outcome:
        return ColumnTest(column.id, "nan")
    if function not in ("is_null", "is_valid"):
        return ALWAYS
    if (function == "is_valid") == outcome:
        return ColumnTest(column.id, "valid")
    is_null = ColumnTest(column.id, "null")
    return _or_nan(column, is_null) if rest and rest[0].value["nan_is_null"].as_py() else is_null


def _column(node: Node, columns: Mapping[str, Column]) -> Column | None:
    column = columns.get(node.value) if node.kind == "field_ref" else None
    return None if column is None or column.members else column


def _joined(parts: list[Condition], *, every: bool) -> Condition:
    known = tuple(each for each in parts if each is not ALWAYS)
    return Junction(every, known) if known and (every or len(known) == len(parts)) else ALWAYS


def _or_nan(column: Column, test: ColumnTest) -> Condition:
    is_float = pa.types.is_floating(column.field.type)
    return Junction(False, (test, ColumnTest(column.id, "nan"))) if is_float else test


def _compared(column: Column, sign: str, constant: pa.Scalar, outcome: bool) -> Condition:
    if (constants := _exactly(pa.repeat(constant, 1), column.field.type)) is None:
        return ALWAYS
    test = ColumnTest(column.id, sign if outcome else _OPPOSITE[sign], constants)
    # With NaN, "<>" is true and every other comparison is false.
    return _or_nan(column, test) if (sign == "<>") == outcome else test


def _among(column: Column, choices: pa.Array) -> Condition:
    if (constants := _exactly(choices, column.field.type)) is None:
        return ALWAYS
    return ColumnTest(column.id, "=", constants)


def _exactly(values: pa.Array, kind: pa.DataType) -> tuple[Any, ...] | None:
    """Return constants as values of a column's type, or None unless each of them is one."""
    alike = next(((own, *others) for own, others in _COMPARABLE.items() if own(kind)), ())
    if values.null_count or not any(is_a(values.type) for is_a in alike):
        return None
    if pa.types.is_timestamp(kind) and (kind.tz is None) != (values.type.tz is None):
        return None
    try:
        own = cast(values, kind)
    except MisfitError:
        return None
    if pa.types.is_temporal(kind):
        own = own.view(pa.int32() if kind == pa.date32() else pa.int64())
    constants = own.to_pylist()
    if pa.types.is_floating(kind) and (
        any(map(math.isnan, constants)) or constants != values.to_pylist()
    ):
        return None
    return tuple(constants)
