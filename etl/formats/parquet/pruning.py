"""Leave out the row groups in which no row can pass a filter.

Arrow's own test against statistics forgets NaN, which they leave out, and so drops rows.
"""

import math
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from etl.formats.parquet.file import ParquetFile
from etl.values.expression_tree import COMPARISONS, columns_in, to_tree
from etl.values.expressions import may_pass

_ORDERED = (
    pa.types.is_integer,
    pa.types.is_float32,
    pa.types.is_float64,
    pa.types.is_decimal,
    pa.types.is_date32,
    pa.types.is_timestamp,
    pa.types.is_boolean,
    pa.types.is_string,
    pa.types.is_large_string,
)


def matching_groups(
    file: ParquetFile,
    known: Sequence[pa.Field],
    groups: Sequence[int],
    schema: pa.Schema,
    filter: pc.Expression,
) -> list[int]:
    """Keep the row groups in which every column may hold a value that passes."""
    named = (columns_in(filter) or set()).intersection(schema.names)
    for index, stored in file.comparable(known).items():
        name = stored.name
        if name not in named:
            continue
        kind = schema.field(name).type
        if stored.type == kind and any(is_a(kind) for is_a in _ORDERED):
            bounds = {g: file.metadata.row_group(g).column(index).statistics for g in groups}
            constants = _constants(filter, name)
            kept = {group for group in groups if _surround(bounds[group], constants)}
            cases = [
                (group, case)
                for group in groups
                if group not in kept
                for case in _cases(pc.field(name), kind, bounds[group])
            ]
            possible = may_pass(filter, [case for _, case in cases], schema) if cases else []
            kept.update(group for (group, _), ok in zip(cases, possible, strict=True) if ok)
            groups = sorted(kept)
    return list(groups)


def _constants(filter: pc.Expression, name: str) -> list[pa.Scalar]:
    """List what a filter compares a column with, or nothing if it has any other use for it."""
    nodes = list(tree.walk()) if (tree := to_tree(filter)) else []
    uses = [node for node in nodes if node.kind == "field_ref" and node.value == name]
    constants = [
        each.value
        for node in nodes
        if node.kind == "call" and node.value in COMPARISONS and set(node.arguments) & set(uses)
        for each in node.arguments
        if each.kind == "literal"
    ]
    return constants if len(constants) == len(uses) else []


def _surround(statistics: pq.Statistics | None, constants: list[pa.Scalar]) -> bool:
    """Tell that bounds settle no comparison, which spares a job the slow start of `may_pass`."""
    if not constants or statistics is None or not statistics.has_min_max:
        return False
    try:
        return all(statistics.min < each.as_py() < statistics.max for each in constants)
    except (TypeError, ValueError, ArithmeticError, pa.ArrowException):
        return False


def _cases(
    column: pc.Expression, kind: pa.DataType, statistics: pq.Statistics | None
) -> Iterator[pc.Expression]:
    """Yield conditions of which each value in a column chunk meets at least one."""
    try:
        if statistics is None or not statistics.has_min_max:
            raise ValueError("no bounds")
        if statistics.min != statistics.min or statistics.max != statistics.max:
            raise ValueError("older writers let NaN into the bounds")
        low, high = pa.scalar(statistics.min, kind), pa.scalar(statistics.max, kind)
    except (ValueError, OverflowError, pa.ArrowException):
        yield pc.scalar(True)
        return
    yield (column >= low) & (column <= high)
    if not statistics.has_null_count or statistics.null_count:
        yield column.is_null()
    if pa.types.is_floating(kind):
        yield column == pa.scalar(math.nan, kind)
