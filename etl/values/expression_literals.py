"""Give the constants in an Arrow expression types that lose nothing.

Arrow narrows each constant as far as it can before it picks a kernel. An int64 divided by 100.0 is
then computed in float32, and a decimal cannot be compared with 1 at all.
"""

import functools
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from etl.values.schema import empty_table

_ARITHMETIC = re.compile(r"(add|subtract|multiply|divide)(_checked)?")
_OF_ONE_TYPE = re.compile(
    r"(not_)?equal|(less|greater)(_equal)?|if_else|case_when|coalesce|(min|max)_element_wise"
)

# Arrow shows an expression's parts only in its pickled form: a prefix walk of the tree in the
# metadata of a record batch, whose columns hold the constants.
_Walk = list[tuple[str, str]]


def project(table: pa.Table, expression: pc.Expression) -> pa.ChunkedArray:
    """Compute an expression as it stands."""
    from pyarrow import acero  # slow to import, and jobs without expressions do not need it

    source = acero.Declaration("table_source", acero.TableSourceNodeOptions(table))
    node = acero.Declaration("project", acero.ProjectNodeOptions([expression]), [source])
    return node.to_table(use_threads=False).column(0)


def with_exact_constants(expression: pc.Expression, schema: pa.Schema) -> pc.Expression:
    """Keep floats beside integers in 64 bits, and make decimals of integers beside decimals."""
    pickled = serialized(expression)
    rewritten = None if pickled is None else _rewrite(pickled, schema)
    return expression if rewritten is None else rewritten


def serialized(expression: pc.Expression) -> bytes | None:
    """Return an expression's pickled form. It has none if it names a column by position."""
    try:
        reduced: Any = expression.__reduce__()
    except pa.ArrowException:
        return None
    return bytes(reduced[1][0].to_pybytes())


def parts_of(pickled: bytes) -> tuple[pa.RecordBatch, _Walk]:
    """Take a `serialized` expression apart into its constants and the walk of its tree."""
    batch = pa.ipc.open_file(pickled).get_batch(0)
    # Keys repeat, so only the printed schema has them all.
    printed = batch.schema.to_string(truncate_metadata=False).partition("-- schema metadata --")[2]
    return batch, re.findall(r"(?ms)^(\w+): '(.*?)'$", printed)


def decimal_casts(expression: pc.Expression) -> list[tuple[pc.Expression, pa.DataType]]:
    """List what an expression casts to a decimal type with Arrow's checks on, and to which."""
    pickled = serialized(expression)
    return [] if pickled is None else _decimal_casts(pickled)


@functools.lru_cache(maxsize=256)
def _decimal_casts(pickled: bytes) -> list[tuple[pc.Expression, pa.DataType]]:
    batch, walk = parts_of(pickled)
    found, starts = [], []
    for place, (kind, text) in enumerate(walk):
        if kind == "call":
            starts.append(place)
        elif kind == "end":
            start = starts.pop()
            if text != "cast":
                continue
            options = batch.column(int(walk[place - 1][1]))
            type_ = options.type.field("to_type").type
            if pa.types.is_decimal(type_) and options.field("allow_decimal_truncate").false_count:
                found.append((_assemble(batch.columns, walk[start + 1 : place - 1]), type_))
    return found


def _assemble(constants: list[pa.Array], walk: _Walk) -> pc.Expression:
    """Undo `parts_of`."""
    fields = [pa.field("", each.type) for each in constants]
    schema = pa.schema(fields, pa.KeyValueMetadata(walk))
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, schema) as writer:
        writer.write_batch(pa.record_batch(constants, schema=schema))
    return pc.Expression._deserialize(sink.getvalue())


@functools.lru_cache(maxsize=256)
def _rewrite(pickled: bytes, schema: pa.Schema) -> pc.Expression | None:
    batch, walk = parts_of(pickled)
    tree = _Tree(batch.columns, empty_table(schema))
    try:
        (rewritten,) = tree.arguments(iter(walk))
        return tree.expression(rewritten)
    except (pa.ArrowException, ValueError, RecursionError):  # Arrow computes it or says why not.
        return None


class _Tree:
    def __init__(self, constants: list[pa.Array], rows: pa.Table) -> None:
        self._constants = constants
        self._rows = rows

    def expression(self, walk: _Walk) -> pc.Expression:
        return _assemble(self._constants, walk)

    def arguments(self, walk: Iterator[tuple[str, str]]) -> list[_Walk]:
        """Read the arguments of one call, each rewritten."""
        found = []
        for kind, text in walk:
            if kind == "end":
                break
            if kind == "call":
                found.append(self._call(text, self.arguments(walk)))
            else:
                parts = int(text) if kind == "nested_field_ref" else 0
                found.append([(kind, text), *(next(walk) for _ in range(parts))])
        return found

    def _call(self, function: str, arguments: list[_Walk]) -> _Walk:
        walk = [("call", function)]
        for argument in arguments:
            kind, text = argument[0]
            if kind == "literal" and self._constants[int(text)].type in (pa.float64(), pa.int64()):
                argument = self._constant(int(text), function, arguments)
            walk += argument
        return [*walk, ("end", function)]

    def _constant(self, index: int, function: str, arguments: list[_Walk]) -> _Walk:
        literal, value = [("literal", str(index))], self._constants[index][0].as_py()
        values = (each for each in arguments if each[0][0] != "options")
        types = [project(self._rows, self.expression(each)).type for each in values]
        decimals = list(filter(pa.types.is_decimal, types))
        if isinstance(value, float) and (decimals or any(map(pa.types.is_integer, types))):
            return [("call", "coalesce"), *literal, ("end", "coalesce")]  # Calls are not narrowed.
        if isinstance(value, int) and decimals:
            constant, kind = pa.array([Decimal(value)]), decimals[0]
            if _OF_ONE_TYPE.fullmatch(function):
                fits = abs(value) < 10 ** (kind.precision - kind.scale)
                self._constants[index] = constant.cast(kind) if fits else constant
            elif _ARITHMETIC.fullmatch(function):
                self._constants[index] = constant
        return literal
