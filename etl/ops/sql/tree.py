"""DuckDB's parse trees, as the JSON of `json_serialize_sql`. Trees are shared: never change one."""

import functools
import json
from collections.abc import Callable, Iterator
from typing import Any

from etl.ops.sql import session

Tree = dict[str, Any]
"""An expression. Its "class" is COLUMN_REF, CONSTANT, FUNCTION, CAST, COMPARISON and so on."""

_SCHEMAS = (["main"], ["system"], ["system", "main"], ["pg_catalog"])


@functools.lru_cache(maxsize=1024)
def select(sql: str) -> dict[str, Any]:
    """Parse "SELECT" and what follows it. The result has an "error", or "statements"."""
    [(text,)] = session.fetch("SELECT json_serialize_sql(?)", f"SELECT {sql}")
    return dict(json.loads(text, object_hook=_normal))


def _normal(node: dict[str, Any]) -> dict[str, Any]:
    """Drop positions, so that trees can be compared, and turn `a.upper()` into `upper(a)`."""
    node = {key: value for key, value in node.items() if not key.startswith("query_location")}
    if node.get("class") == "FUNCTION":
        *path, name = node["qualified_name"]["path"]
        if path and path not in _SCHEMAS:
            arguments = [{"name": "", "expression": column(*path)}, *node["arguments"]]
            node.update(schema="", catalog="", qualified_name={"path": [name]}, arguments=arguments)
    return node


def of(sql: str) -> Tree:
    """Parse an expression that is known to be well formed."""
    return dict(select(sql)["statements"][0]["node"]["select_list"][0])


def to_sql(tree: Tree) -> str:
    """Undo `of`."""
    parsed = select("1")
    [statement] = parsed["statements"]
    statement = statement | {"node": statement["node"] | {"select_list": [tree]}}
    text = json.dumps(parsed | {"statements": [statement]})
    return str(session.fetch("SELECT json_deserialize_sql(?)", text)[0][0]).removeprefix("SELECT ")


def column(*path: str) -> Tree:
    return {"class": "COLUMN_REF", "type": "COLUMN_REF", "alias": "", "column_names": list(path)}


def function_name(node: Tree) -> str | None:
    return str(node["function_name"]).lower() if node["class"] in ("FUNCTION", "WINDOW") else None


def children(node: Tree) -> list[Tree]:
    """List the expressions directly inside one. The type of a cast is not among them."""
    found: list[Tree] = []

    def note(child: Tree) -> Tree:
        found.append(child)
        return child

    with_children(node, note)
    return found


def with_children(node: Tree, change: Callable[[Tree], Tree]) -> Tree:
    """Return an expression with each of its `children` changed."""

    def changed(value: Any) -> Any:
        if isinstance(value, list):
            return [changed(each) for each in value]
        if not isinstance(value, dict) or value.get("class") == "TYPE":
            return value
        return change(value) if "class" in value else with_children(value, change)

    return {key: changed(value) for key, value in node.items()}


def walk(node: Tree) -> Iterator[Tree]:
    """Yield an expression and all those inside it."""
    yield node
    for child in children(node):
        yield from walk(child)


def with_columns(
    node: Tree, change: Callable[[Tree], Tree], bound: frozenset[str] = frozenset()
) -> Tree:
    """Change each reference to a column. A lambda's parameter looks like one, and is left."""
    if node["class"] == "COLUMN_REF":
        return node if node["column_names"][0].lower() in bound else change(node)
    if node.get("syntax_type") == "LAMBDA_KEYWORD":
        bound |= {name.lower() for name in columns(node["lhs"])}
    return with_children(node, lambda child: with_columns(child, change, bound))


def columns(node: Tree) -> list[str]:
    """Name the columns that an expression uses, as it spells them."""
    names: dict[str, None] = {}

    def note(reference: Tree) -> Tree:
        names[reference["column_names"][0]] = None
        return reference

    with_columns(node, note)
    return list(names)
