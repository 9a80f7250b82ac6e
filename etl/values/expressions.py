"""Compute Arrow expressions, with their constants in types that lose nothing.

Arrow narrows each constant as far as it can before it picks a kernel. An int64 divided by 100.0 is
then computed in float32, and a decimal cannot be compared with 1 at all.
"""

import functools
import re
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from etl.values.expression_tree import Node, from_tree, to_tree
from etl.values.schema import empty_table

_ARITHMETIC = re.compile(r"(add|subtract|multiply|divide)(_checked)?")
_OF_ONE_TYPE = re.compile(
    r"(not_)?equal|(less|greater)(_equal)?|if_else|case_when|coalesce|(min|max)_element_wise"
)


def project(table: pa.Table, expression: pc.Expression) -> pa.ChunkedArray:
    """Compute an expression as it stands."""
    # The public `pyarrow.acero` only passes these classes on, and imports pandas as it loads.
    from pyarrow import _acero as acero

    source = acero.Declaration("table_source", acero.TableSourceNodeOptions(table))
    node = acero.Declaration("project", acero.ProjectNodeOptions([expression]), [source])
    return node.to_table(use_threads=False).column(0)


def may_pass(filter: pc.Expression, facts: list[pc.Expression], schema: pa.Schema) -> list[bool]:
    """Say for each fact whether a row of which it is true might pass the filter."""
    # Imported late: it loads pandas, which only a filtered read should wait for.
    from pyarrow import dataset, fs

    # Arrow offers its simplifier only through datasets. These paths are never opened.
    paths = [f"/{index}" for index in range(len(facts))]
    try:
        fragments = dataset.FileSystemDataset.from_paths(
            paths, schema, dataset.IpcFileFormat(), fs.LocalFileSystem(), partitions=facts
        ).get_fragments(with_exact_constants(filter, schema))
        kept = {fragment.path for fragment in fragments}
    except pa.ArrowException:  # The filter is a hint here, and its own step reports its faults.
        return [True] * len(facts)
    return [path in kept for path in paths]


def decimal_casts(expression: pc.Expression) -> Iterator[tuple[pc.Expression, pa.DataType]]:
    """Yield what an expression casts to a decimal type with Arrow's checks on, and to which."""
    for node in tree.walk() if (tree := to_tree(expression)) else ():
        if node.kind == "call" and node.value == "cast":
            argument, options = node.arguments
            type_ = options.value.type.field("to_type").type
            if pa.types.is_decimal(type_) and not options.value["allow_decimal_truncate"].as_py():
                yield from_tree(argument), type_


def with_exact_constants(expression: pc.Expression, schema: pa.Schema) -> pc.Expression:
    """Keep floats beside integers in 64 bits, and make decimals of integers beside decimals."""
    tree = to_tree(expression)
    rewritten = None if tree is None else _rewritten(tree, schema)
    return expression if rewritten is None else rewritten


@functools.lru_cache(maxsize=256)
def _rewritten(tree: Node, schema: pa.Schema) -> pc.Expression | None:
    try:
        return from_tree(_exact(tree, empty_table(schema)))
    except (pa.ArrowException, ValueError, RecursionError):  # Arrow computes it or says why not.
        return None


def _exact(node: Node, rows: pa.Table) -> Node:
    if node.kind != "call":
        return node
    arguments = [_exact(each, rows) for each in node.arguments]
    for place, each in enumerate(arguments):
        if each.kind == "literal" and each.value.type in (pa.float64(), pa.int64()):
            types = [project(rows, from_tree(a)).type for a in arguments if a.kind != "options"]
            arguments[place] = _constant(each, node.value, types)
    return replace(node, arguments=tuple(arguments))


def _constant(literal: Node, function: str, types: list[pa.DataType]) -> Node:
    """Choose the form of a constant among a function's arguments, which have these types."""
    value, decimals = literal.value.as_py(), list(filter(pa.types.is_decimal, types))
    if isinstance(value, float) and (decimals or any(map(pa.types.is_integer, types))):
        return Node("call", "coalesce", (literal,))  # Calls are not narrowed.
    if isinstance(value, int) and decimals:
        constant, kind = pa.scalar(Decimal(value)), decimals[0]
        if _OF_ONE_TYPE.fullmatch(function):
            fits = abs(value) < 10 ** (kind.precision - kind.scale)
            return Node("literal", constant.cast(kind) if fits else constant)
        if _ARITHMETIC.fullmatch(function):
            return Node("literal", constant)
    return literal
