"""Turn an Arrow filter into SQL that keeps at least the same rows. The filter still runs."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from etl.databases.model import Column
from etl.databases.syntax import Syntax
from etl.sources.sql.layout import Layout
from etl.values.expression_tree import COMPARISONS, Node, to_tree

_MOST_CHOICES = 500


def to_sql(sql: Syntax, layout: Layout, predicate: pc.Expression, null_invalid: bool) -> str | None:
    """Write as much of the predicate as is safe, or return None if nothing is."""
    # A column that schema= changes compares differently in Arrow.
    pairs = zip(layout.columns, layout.schema, strict=True)
    columns = {c.name: c for c, field in pairs if c.comparable and c.type == field.type}
    tree = to_tree(predicate)
    return None if tree is None else _write(sql, columns, tree, null_invalid)


def _write(sql: Syntax, columns: dict[str, Column], node: Node, null_invalid: bool) -> str | None:
    function = node.value if node.kind == "call" else None
    if function in ("and_kleene", "or_kleene"):
        sides = [_write(sql, columns, side, null_invalid) for side in node.arguments]
        if function == "and_kleene":
            return " AND ".join(filter(None, sides)) or None
        return f"({sides[0]} OR {sides[1]})" if all(sides) else None
    if function == "invert" and (node := node.arguments[0]).value == "is_in":
        function = "not_in"

    match node.arguments:
        case (Node("field_ref", name), *rest) if name in columns:
            column, quoted = columns[name], sql.quote(name)
        case _:
            return None
    match function, rest:
        case "is_valid", []:
            return f"{quoted} IS NOT NULL"
        case "is_null", _ if not null_invalid:  # Or else a value may become NULL as it is read.
            return sql.is_null(quoted)
        case "is_in" | "not_in", [Node("options", options)]:
            choices = options["value_set"].values
            constants = [_constant(sql, column, each) for each in choices[:_MOST_CHOICES]]
            if 0 < len(choices) <= _MOST_CHOICES and all(constants):
                listed = ", ".join(map(str, constants))
                if function == "is_in":
                    return f"{quoted} IN ({listed})"
                if not pa.types.is_string(column.type) and not null_invalid:
                    return f"({quoted} NOT IN ({listed}) OR {sql.is_null(quoted)})"
        case _, [Node("literal", value)] if function in COMPARISONS:
            # Text that is identical is equal in every collation. No more than that is sure.
            agrees = function == "equal" or not pa.types.is_string(column.type)
            if agrees and (constant := _constant(sql, column, value)):
                return f"{quoted} {COMPARISONS[function]} {constant}"
    return None


def _constant(sql: Syntax, column: Column, scalar: pa.Scalar) -> str | None:
    """Write a constant that the database compares with the column as Arrow does."""
    type_ = column.type
    if pa.types.is_integer(scalar.type) or pa.types.is_decimal(scalar.type):
        fits = pa.types.is_decimal(type_) or pa.types.is_integer(type_)
        # Some databases read a fraction, or an integer beyond 64 bits, as a float.
        value = scalar.as_py()
        if pa.types.is_integer(type_) and not (isinstance(value, int) and value < 2**63):
            return None
        return sql.constant(value) if fits else None
    if scalar.type != type_ or not scalar.is_valid:
        return None
    if pa.types.is_string(type_):
        # Other characters may be missing from the column's character set.
        text = scalar.as_py()
        return f"'{text}'" if re.fullmatch(r"[\w .,:/+-]+", text, re.ASCII) else None
    if type_ in (pa.date32(), pa.timestamp("us")):
        text = scalar.cast(pa.string()).as_py()
        return f"'{text}'" if re.match(r"(?!0000)\d{4}-", text) else None
    if type_ == pa.timestamp("us", "UTC"):
        # Sessions are in UTC. MySQL's TIMESTAMP has only these years.
        text = scalar.cast(pa.timestamp("us")).cast(pa.string()).as_py()
        return f"'{text}'" if re.match(r"\d{4}-", text) and "1971" < text < "2038" else None
    return None
