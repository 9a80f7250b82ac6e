"""DuckDB's parse trees, as the JSON of `json_serialize_sql`. Trees are shared: never change one."""

import functools
import json
import uuid
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from etl.ops.sql import session

T = TypeVar("T")
Tree = dict[str, Any]
"""An expression. Its "class" is COLUMN_REF, CONSTANT, FUNCTION, CAST, COMPARISON and so on."""

_LAYER_DEPTH = 50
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
    """Undo `of`. DuckDB reads only JSON of some depth, so a deep tree is written in layers."""
    layers: dict[str, str] = {}

    def cut(node: Tree, depth: int) -> Tree:
        if not depth or depth % _LAYER_DEPTH or not children(node) or node["class"] == "LAMBDA":
            return node
        name = f"layer{uuid.uuid4().hex}"
        layers[name] = f"({_written(node | {'alias': ''})})"
        return column(name) | {"alias": node["alias"]}

    sql = _written(rewritten(tree, cut, lambda _, depth: depth + 1, 0))
    for name, layer in reversed(layers.items()):
        sql = sql.replace(name, layer)
    return sql


def _written(tree: Tree) -> str:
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
    if node.get("class") in ("CONSTANT", "COLUMN_REF"):  # An IN may list thousands.
        return node

    def changed(value: Any) -> Any:
        if isinstance(value, list):
            return [changed(each) for each in value]
        if not isinstance(value, dict) or value.get("class") == "TYPE":
            return value
        return change(value) if "class" in value else with_children(value, change)

    return {key: changed(value) for key, value in node.items()}


def walk(node: Tree) -> Iterator[Tree]:
    """Yield an expression and all those inside it."""
    nodes = [node]
    for each in nodes:
        yield each
        nodes.extend(children(each))


def rewritten(
    root: Tree, change: Callable[[Tree, T], Tree], enter: Callable[[Tree, T], T], context: T
) -> Tree:
    """Change each expression after those inside it. `enter` gives a node's children their context.

    There is no recursion, since `a || b || ...` is as deep as it is long.
    """
    nodes = [(root, context)]
    for node, outer in nodes:
        inner = enter(node, outer)
        nodes.extend((child, inner) for child in children(node))
    done: dict[int, Tree] = {}
    for node, outer in reversed(nodes):
        done[id(node)] = change(with_children(node, lambda child: done[id(child)]), outer)
    return done[id(root)]


def with_columns(root: Tree, change: Callable[[Tree], Tree]) -> Tree:
    """Change each reference to a column. A lambda's parameter looks like one, and is left."""

    def enter(node: Tree, bound: frozenset[str]) -> frozenset[str]:
        is_lambda = node.get("syntax_type") == "LAMBDA_KEYWORD"
        return bound.union(map(str.lower, columns(node["lhs"]))) if is_lambda else bound

    def changed(node: Tree, bound: frozenset[str]) -> Tree:
        is_column = node["class"] == "COLUMN_REF" and node["column_names"][0].lower() not in bound
        return change(node) if is_column else node

    return rewritten(root, changed, enter, frozenset[str]())


def columns(node: Tree) -> list[str]:
    """Name the columns that an expression uses, as it spells them."""
    names: dict[str, None] = {}

    def note(reference: Tree) -> Tree:
        names[reference["column_names"][0]] = None
        return reference

    with_columns(node, note)
    return list(reversed(names))
