"""Take an Arrow expression apart into a tree, and put it together again.

This is the only module that knows how Arrow pickles an expression, which is private: hence the cap
on pyarrow's version. Nothing public shows the parts. `str` leaves out the types of constants, and
Substrait lacks many functions and has already made the casts that `expressions` must prevent.
"""

import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

COMPARISONS = {
    "equal": "=",
    "not_equal": "<>",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
}
"""Arrow's functions that compare two values, each with its sign in SQL."""
_CONSTANTS = ("literal", "options")


@dataclass(frozen=True, eq=False)
class Node:
    """A "call" or "field_ref" with its name, or a "literal" or a call's "options" with a scalar.

    The arguments of a "nested_field_ref" are the names on its path.
    """

    kind: str
    value: Any
    arguments: tuple["Node", ...] = ()

    def walk(self) -> Iterator["Node"]:
        """Yield the nodes below this one, and then itself. A nested name counts as one."""
        for argument in self.arguments if self.kind == "call" else ():
            yield from argument.walk()
        yield self


def to_tree(expression: pc.Expression) -> Node | None:
    """Return an expression's parts. It shows none if it names a column by position, for one."""
    try:
        reduced: Any = expression.__reduce__()
    except pa.ArrowException:
        return None
    return _parse(reduced[1][0].to_pybytes())


def columns_in(expression: pc.Expression) -> set[str] | None:
    """Name the columns that an expression uses, or return None if there is no telling."""
    if (tree := to_tree(expression)) is None:
        return None
    roots = (n.arguments[0] if n.kind == "nested_field_ref" else n for n in tree.walk())
    return {node.value for node in roots if node.kind == "field_ref"}


def with_columns_renamed(
    expression: pc.Expression, new_name: Callable[[str], str | None]
) -> pc.Expression | None:
    """Rename an expression's columns. Return None if one has no new name, or cannot be told."""
    tree, columns = to_tree(expression), columns_in(expression)
    names = {name: new_name(name) for name in columns or ()}
    if tree is None or None in names.values():
        return None

    def renamed(node: Node) -> Node:
        if node.kind == "field_ref":
            return replace(node, value=names[node.value])
        count = 1 if node.kind == "nested_field_ref" else len(node.arguments)
        arguments = (*map(renamed, node.arguments[:count]), *node.arguments[count:])
        return replace(node, arguments=arguments)

    return expression if list(names) == list(names.values()) else from_tree(renamed(tree))


def from_tree(tree: Node) -> pc.Expression:
    """Undo `to_tree`."""
    constants = [pa.nulls(1)]  # The batch must have one row, even if there is no constant.

    def entries(node: Node) -> Iterator[tuple[str, str]]:
        if node.kind in _CONSTANTS:
            constants.append(pa.repeat(node.value, 1))
        yield node.kind, str(len(constants) - 1) if node.kind in _CONSTANTS else node.value
        for argument in node.arguments:
            yield from entries(argument)
        if node.kind == "call":
            yield "end", node.value

    metadata = pa.KeyValueMetadata(list(entries(tree)))
    schema = pa.schema([("", each.type) for each in constants], metadata)
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, schema) as writer:
        writer.write_batch(pa.record_batch(constants, schema=schema))
    return pc.Expression._deserialize(sink.getvalue())


@functools.lru_cache(maxsize=256)
def _parse(pickled: bytes) -> Node | None:
    """The pickle is a record batch of the constants, whose metadata lists the nodes in order."""
    batch = pa.ipc.open_file(pickled).get_batch(0)
    # Keys repeat, so only the printed schema has them all.
    printed = batch.schema.to_string(truncate_metadata=False, element_size_limit=len(pickled))
    listed = re.findall(r"(?ms)^(\w+): '(.*?)'$", printed.partition("-- schema metadata --")[2])
    if not pa.schema(batch.schema, pa.KeyValueMetadata(listed)).equals(batch.schema, True):
        return None  # The print is ambiguous for a name that holds a quote and a line break.
    entries = iter(listed)

    def nodes() -> Iterator[Node]:
        for kind, text in entries:
            if kind == "end":
                return
            if kind in _CONSTANTS:
                yield Node(kind, batch.column(int(text))[0])
            elif kind == "nested_field_ref":
                yield Node(kind, text, tuple(islice(nodes(), int(text))))
            else:
                yield Node(kind, text, tuple(nodes()) if kind == "call" else ())

    return next(nodes())
