"""Keep DuckDB from rounding decimals that have no common type of 38 digits.

For `coalesce(total, total * 0.1)` it would keep the whole digits and drop a decimal place. With the
casts that are added here it keeps the places, as for `+`, and too large a value is an error.
"""

from collections.abc import Callable
from typing import Any

from etl.ops.sql import tree
from etl.ops.sql.tree import Tree
from etl.ops.sql.types import MOST_DIGITS

_MIXING = {"greatest", "least", "list_value", "array_value", "%", "mod"}


def with_all_places(expression: Tree, types_of: Callable[[list[Tree]], list[Any]]) -> Tree:
    """`types_of` gives DuckDB's types of some expressions, or none if it cannot tell."""

    def change(node: Tree, _: None) -> Tree:
        if not (values := _mixed(node)) or not (found := types_of([node, *values])):
            return node
        result, *given = found
        if any(each.id in ("float", "double") for each in given):
            return node
        if result.id in ("list", "array"):
            result = result.children[0][1]
        places = max(map(_places, given))
        if _places(result) >= places or result.id not in ("decimal", "double"):
            return node
        cast, mixed = tree.of(f"0::DECIMAL({MOST_DIGITS}, {places})"), set(map(id, values))
        return tree.with_children(node, lambda v: cast | {"child": v} if id(v) in mixed else v)

    return tree.rewritten(expression, change, lambda *_: None, None)


def _mixed(node: Tree) -> list[Tree]:
    """List the expressions that a node brings to one type."""
    if node["class"] == "CASE":
        return [*(each["then_expr"] for each in node["case_checks"]), node["else_expr"]]
    mixes = node["type"] == "OPERATOR_COALESCE" or tree.function_name(node) in _MIXING
    return tree.children(node) if mixes else []


def _places(type_: Any) -> int:
    return int(dict(type_.children)["scale"]) if type_.id == "decimal" else 0
