"""Turn the simple comparisons of a SQL filter into an Arrow expression, for sources to use.

DuckDB computes each constant, casts it to the column's type, and says how the two compare. So its
rules for literals, zones and rounding are not repeated here.
"""

import contextlib
import functools
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from etl.errors import EtlError
from etl.ops.sql import clock, session, tree, types
from etl.ops.sql.expression import Expression
from etl.ops.sql.tree import Tree
from etl.values import strings
from etl.values.casting import cast
from etl.values.misfits import MisfitError
from etl.values.schema import empty_table

_MOST_CHOICES = 1000
_OPERATORS = {
    "COMPARE_EQUAL": "=",
    "COMPARE_NOTEQUAL": "<>",
    "COMPARE_LESSTHAN": "<",
    "COMPARE_LESSTHANOREQUALTO": "<=",
    "COMPARE_GREATERTHAN": ">",
    "COMPARE_GREATERTHANOREQUALTO": ">=",
}
_NEGATED = {"=": "<>", "<>": "=", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_ARROW = {
    "=": pc.equal,
    "<>": pc.not_equal,
    "<": pc.less,
    "<=": pc.less_equal,
    ">": pc.greater,
    ">=": pc.greater_equal,
}
_NEAREST = "{{kind: typeof({0}), value: {1}, above: {1} > {0}, below: {1} < {0}}}"
_EXACT = r"U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)|DECIMAL.*"
# The constants beside which DuckDB keeps a column's values apart. Beside a double, for one, it
# would round a large integer.
_CONSTANTS: dict[Callable[[pa.DataType], bool], tuple[str, ...]] = {
    pa.types.is_integer: (_EXACT,),
    pa.types.is_decimal: (_EXACT,),
    pa.types.is_float32: (_EXACT, "DOUBLE", "FLOAT"),
    pa.types.is_float64: (f"{_EXACT}|DOUBLE|FLOAT",),
    pa.types.is_date32: ("DATE|TIMESTAMP|TIMESTAMP WITH TIME ZONE",),
    pa.types.is_timestamp: ("DATE|TIMESTAMP|TIMESTAMP WITH TIME ZONE",),
    pa.types.is_boolean: ("BOOLEAN",),
    pa.types.is_string: (),
    pa.types.is_large_string: (),
    pa.types.is_string_view: (),
}


@dataclass(frozen=True)
class Condition:
    """True of each row that a filter keeps, and if it is `exact`, of no other."""

    arrow: pc.Expression
    exact: bool = True


def condition(filter: Expression, schema: pa.Schema) -> Condition | None:
    """Say as much of a filter as Arrow can, if anything."""
    return _condition(filter, filter.inputs(schema))


@functools.lru_cache(maxsize=256)
def _condition(filter: Expression, schema: pa.Schema) -> Condition | None:
    meant = filter.columns(schema.names)
    return _of(filter.tree, {spelt: schema.field(name) for spelt, name in meant.items()}, False)


def _of(node: Tree, fields: dict[str, pa.Field], negated: bool) -> Condition | None:
    """NOT is moved down to the comparisons, since it cannot be applied to a looser condition."""
    kind, parts = node["type"], tree.children(node)
    if kind == "OPERATOR_NOT":
        return _of(parts[0], fields, not negated)
    if node["class"] == "CONJUNCTION":
        each = [_of(part, fields, negated) for part in parts]
        return _joined(each, every=(kind == "CONJUNCTION_AND") != negated)

    sign = _OPERATORS.get(kind)
    if sign and parts[0]["class"] != "COLUMN_REF":
        sign, parts = _MIRRORED.get(sign, sign), parts[::-1]
    subject, *constants = parts or [node]
    path = subject.get("column_names", ())
    if len(path) != 1 or (field := fields.get(path[0])) is None:
        return None
    column = pc.field(field.name)
    if kind == "COLUMN_REF":
        return Condition(column == (not negated)) if field.type == pa.bool_() else None
    if kind in ("OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL") and _kinds(field.type) is not None:
        wants_null = (kind == "OPERATOR_IS_NULL") != negated
        return Condition(column.is_null() if wants_null else column.is_valid())
    if kind in ("COMPARE_IN", "COMPARE_NOT_IN"):
        return _among(field, constants, negated != (kind == "COMPARE_NOT_IN"))
    signs = [sign] if sign else [">=", "<="] if kind == "COMPARE_BETWEEN" else []
    if not signs or (nearest := _nearest(field, constants)) is None:
        return None
    signs = [_NEGATED[each] for each in signs] if negated else signs
    each = list(map(functools.partial(_compared, column), signs, *nearest))
    return _joined(each, every=not negated)


def _joined(parts: list[Condition | None], *, every: bool) -> Condition | None:
    known = [each for each in parts if each]
    if not known or (len(known) < len(parts) and not every):
        return None
    arrows = [each.arrow for each in known]
    while len(arrows) > 1:  # In pairs, since a deep tree would exhaust the stack.
        pairs = (arrows[place : place + 2] for place in range(0, len(arrows), 2))
        arrows = [functools.reduce(operator.and_ if every else operator.or_, p) for p in pairs]
    return Condition(arrows[0], len(known) == len(parts) and all(each.exact for each in known))


def _compared(column: pc.Expression, sign: str, value: pa.Scalar, side: int) -> Condition | None:
    """Compare with a value that is the constant (0), or the next below (-1) or above it (1)."""
    if side and sign in ("=", "<>"):
        return None
    if side:
        sign = sign[0] + ("=" if (sign[0] == "<") == (side < 0) else "")
    if pa.types.is_floating(value.type) and sign[0] == ">":  # In SQL, NaN is the greatest.
        return Condition(~_ARROW[_NEGATED[sign]](column, value))
    return Condition(_ARROW[sign](column, value))


def _among(field: pa.Field, constants: list[Tree], negated: bool) -> Condition | None:
    # Arrow's sets tell -0.0 from 0.0, and take no views.
    unfit = pa.types.is_floating(field.type) or pa.types.is_string_view(field.type)
    if unfit or (nearest := _nearest(field, constants)) is None:
        return None
    values, sides = nearest
    if any(sides) or values.type != field.type:
        return None
    column = pc.field(field.name)
    return Condition(~column.isin(values) & column.is_valid() if negated else column.isin(values))


def _kinds(type_: pa.DataType) -> tuple[str, ...] | None:
    return next((kinds for test, kinds in _CONSTANTS.items() if test(type_)), None)


def _plain(type_: pa.DataType, constants: list[Tree]) -> pa.Array | None:
    """Read integers for integers, and text for text, without DuckDB. An IN may list thousands."""
    is_text = type_ in (pa.string(), pa.large_string())
    kind = "STRING" if is_text else "INTEGER" if pa.types.is_integer(type_) else ""
    literals = [each.get("literal", {}) for each in constants]
    if all(each.get("kind") == kind for each in literals):
        with contextlib.suppress(MisfitError):
            return cast(strings.texts([each["text"] for each in literals]), type_)
    return None


def _nearest(field: pa.Field, constants: list[Tree]) -> tuple[pa.Array, list[int]] | None:
    """Return the column's values that are nearest to constants, and on which side each lies."""
    if (plain := _plain(field.type, constants)) is not None:
        return plain, [0] * len(plain)
    if (kinds := _kinds(field.type)) is None or len(constants) > _MOST_CHOICES:
        return None
    if any(tree.columns(each) or clock.is_read_by(each) for each in constants):
        return None
    texts = [f"({tree.to_sql(each)})" for each in constants]
    if any("COLLATE" in each.upper() for each in texts):
        return None
    try:
        given = types.input_type(field.name, field.type)
        [own] = session.result_types("FROM batch", batch=empty_table(pa.schema({"a": given})))
        rows = ", ".join(_NEAREST.format(each, f"TRY_CAST({each} AS {own})") for each in texts)
        found = session.run(f"SELECT unnest([{rows}], recursive := true)")
        values = types.to_result(found["value"], given).combine_chunks()
    except (session.failure(), EtlError, MisfitError):  # The filter itself reports its faults.
        return None
    if values.null_count or (pa.types.is_floating(given) and pc.is_nan(values).true_count):
        return None
    # The constants of BETWEEN and IN take one type, so one of another kind could change the rest.
    seen = found["kind"]
    alike = [f"VARCHAR|{re.escape(str(own))}", *kinds]
    if not any(all(re.fullmatch(kind, each) for each in seen.to_pylist()) for kind in alike):
        return None
    with contextlib.suppress(MisfitError):  # Arrow can compare seconds with microseconds too.
        values = cast(values, field.type)
    if pa.types.is_timestamp(values.type):  # But only in one zone.
        values = values.cast(pa.timestamp(values.type.unit, field.type.tz))
    sides = zip(found["above"].to_pylist(), found["below"].to_pylist(), strict=True)
    return values, [above - below for above, below in sides]
