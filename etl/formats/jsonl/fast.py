"""Read a batch of lines with kernels, if every line is valid and fits the schema.

Nothing here reports a fault. A batch that is declined goes to the exact reader, which does.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.formats.jsonl.shape import EXACT_IN_FLOAT
from etl.formats.jsonl.tokens import INVALID
from etl.formats.jsonl.walk import (
    BARE,
    DEEPEST,
    IGNORED,
    LIST,
    OBJECT,
    OTHER_KEYS,
    ROOT,
    STRING,
    Found,
    Tree,
    scatter,
    walk,
)
from etl.formats.records import Records
from etl.values import parsing
from etl.values.arrays import bitmap, number, offsets_of, spread
from etl.values.batches import no_columns
from etl.values.casting import build_lists
from etl.values.cells import Cells, Target, kernels_pay, padded, to_arrays
from etl.values.numbers import significant_digits
from etl.values.spelling import is_list
from etl.values.strings import matches

_LONGEST = 1 << 28
_PYTHON_SLOWER = 8  # than Arrow is on as many bytes of CSV


@dataclass(frozen=True)
class _Node:
    """A place in the schema. Its rows are those of the node `counter`: a list's items, or lines."""

    index: int
    field: pa.Field
    inferred: bool
    counter: int
    children: list["_Node"]


class FastReader:
    """Reads lines as a schema, in which the `inferred` columns hold only what their types show.

    With `other_keys`, keys that name no column are passed over. With `mixed`, inferred text may
    hold numbers and booleans.
    """

    def __init__(
        self, schema: pa.Schema, inferred: Collection[str], *, other_keys: bool, mixed: bool
    ) -> None:
        self._schema, self._mixed = schema, mixed
        self._accepts = [
            STRING | BARE | OBJECT | LIST | OTHER_KEYS,
            OBJECT | OTHER_KEYS * other_keys,
        ]
        self._parents, self._keys, self._counters = [IGNORED] * 2, [b""] * 2, [ROOT] * 2
        self._leaves: list[_Node] = []
        self._columns = [self._add(f, f.name in inferred, ROOT, ROOT) for f in schema]
        self._tree = Tree(
            np.array(self._accepts),
            np.array(self._parents),
            padded([b"".join(self._keys)])[1:],
            offsets_of(np.array(list(map(len, self._keys)))),
            np.zeros(8 << len(self._keys).bit_length(), np.int64),
        )

    def read(self, records: Records) -> pa.Table | None:
        """Return the rows, or None to leave them to the exact reader."""
        data = records.span()
        if len(data) > _LONGEST or not kernels_pay(_PYTHON_SLOWER * len(data)):
            return None
        text, shift = padded([data]), 1 - records.starts[0]
        # Each value takes two bytes at least, with its comma or closing bracket.
        tape = np.empty((len(data) // 2 + DEEPEST + 2, 4), np.int32)
        rows, seen = np.zeros((2, len(self._keys)), np.int64)
        found = Found(tape, rows, seen, np.empty((DEEPEST, 4), np.int32))
        used = walk(text, records.starts + shift, records.ends + shift, self._tree, found)
        if used == INVALID:
            return None
        counts = rows[self._counters]
        bounds = offsets_of(counts * seen)
        cells = Cells(text, *np.zeros((2, bounds[-1]), np.int32))
        scatter(tape[:used], bounds, cells)
        del tape, found
        batch = _Batch(cells, bounds.tolist(), counts.tolist(), {})
        try:
            batch.convert(self._leaves)
            columns = batch.members(self._columns, 0)
        except ValueError:
            return None
        return (
            pa.Table.from_arrays(columns, schema=self._schema)
            if columns
            else no_columns(int(rows[ROOT]))
        )

    def _add(self, field: pa.Field, inferred: bool, parent: int, counter: int | None) -> _Node:
        """Add a node and those under it. A list's items have no parent, and count themselves."""
        index, kind = len(self._keys), field.type
        node = _Node(index, field, inferred, counter or index, [])
        self._parents.append(parent)
        self._keys.append(field.name.encode())
        self._counters.append(node.counter)
        if pa.types.is_struct(kind) and len(set(kind.names)) == kind.num_fields:
            self._accepts.append(OBJECT | OTHER_KEYS * (not inferred))
            node.children.extend(self._add(each, inferred, index, node.counter) for each in kind)
        elif is_list(kind):
            self._accepts.append(LIST)
            node.children.append(self._add(kind.value_field, inferred, IGNORED, None))
        elif pa.types.is_nested(kind) or pa.types.is_null(kind):
            self._accepts.append(0)
        else:
            is_text = pa.types.is_string(kind)
            either = not inferred or (is_text and self._mixed)
            self._accepts.append(STRING | BARE if either else STRING if is_text else BARE)
            self._leaves.append(node)
        return node


@dataclass(frozen=True)
class _Batch:
    """Node `n` has `counts[n]` rows. Unless all are NULL, its cells begin at `bounds[n]`."""

    cells: Cells
    bounds: list[int]
    counts: list[int]
    scalars: dict[int, pa.Array]

    def convert(self, leaves: list[_Node]) -> None:
        """Fill `scalars`, or raise `ValueError` for a value that does not fit."""
        leaves = [each for each in leaves if self.bounds[each.index] < self.bounds[each.index + 1]]
        columns = [
            (self.bounds[n.index], self.counts[n.index], Target(n.field.type, ".", n.inferred))
            for n in leaves
        ]
        for node, values in zip(leaves, to_arrays(self.cells, columns), strict=True):
            kind = node.field.type
            parse = _parse_inferred if node.inferred else parsing.parse
            self.scalars[node.index] = values if values.type == kind else parse(values, kind)

    def members(self, nodes: list[_Node], absent: int) -> list[pa.Array]:
        """Return the members of objects, of which `absent` are NULL themselves."""
        arrays = list(map(self._array, nodes))
        for node, array in zip(nodes, arrays, strict=True):
            if not node.field.nullable and array.null_count > absent:
                raise ValueError("it cannot be null")
        return arrays

    def _array(self, node: _Node) -> pa.Array:
        if node.index in self.scalars:
            return self.scalars[node.index]
        kind, count = node.field.type, self.counts[node.index]
        own = slice(*self.bounds[node.index : node.index + 2])
        if own.start == own.stop:
            return pa.nulls(count, kind)
        valid, lengths = self.cells.starts[own] != 0, self.cells.lengths[own]
        if pa.types.is_struct(kind):
            members = self.members(node.children, count - int(valid.sum()))
            return pa.Array.from_buffers(kind, count, [bitmap(valid)], children=members)
        items = self._array(node.children[0])
        if pa.types.is_fixed_size_list(kind):
            if (lengths[valid] != kind.list_size).any():
                raise ValueError(f"{kind} needs {kind.list_size} items")
            items = spread(items, np.repeat(valid, kind.list_size))
        return build_lists(kind, offsets_of(lengths), items, valid)


def _parse_inferred(text: pa.Array, kind: pa.DataType) -> pa.Array:
    """Parse bare values that are not all plain. Raise `ValueError` if they need another type."""
    if pa.types.is_decimal(kind):
        return parsing.parse(text, kind)
    values = parsing.parse_usual(text, kind)
    if values is None or (pa.types.is_floating(kind) and _is_lossy(text, values)):
        raise ValueError(f"the values are not all {kind}")
    return values


def _is_lossy(text: pa.Array, floats: pa.Array) -> bool:
    """Whether some float prints as another number, or comes from a very large integer."""
    large = text.filter(pc.greater_equal(pc.abs(floats), number(float(EXACT_IN_FLOAT))))
    printed = floats.cast(pa.string())
    differ = pc.not_equal(text, printed)
    digits = (significant_digits(each.filter(differ)) for each in (text, printed))
    return bool(matches(large, r"-?\d+").true_count or pc.not_equal(*digits).true_count)
