"""Decode Avro records into Arrow arrays: lay out the steps, walk, and wrap the buffers."""

from collections.abc import Callable, Collection, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.errors import EtlError
from etl.formats.avro import walk as w
from etl.formats.avro.schema import Node
from etl.values.arrays import Vector, bitmap, offsets_of, spread, to_arrow
from etl.values.strings import texts

Build = Callable[[int], pa.Array]
"""Makes the array of one node from the last walk's buffers, given its number of values."""

_RAW_WIDTHS = {"boolean": 1, "float": 4, "double": 8}
_ALIGNMENT = 64
_OFFSET_BYTES = 4
_SPARE = 1.125
_INTERVAL = np.dtype([("months", "i4"), ("days", "i4"), ("nanoseconds", "i8")])


class Decoder:
    """Decodes the `wanted` fields of a record, which are given by position."""

    def __init__(self, root: Node, wanted: Collection[int]) -> None:
        self._steps: list[list[int]] = []
        self._columns: list[tuple[str, Build]] = []
        self._is_optional = root.null_branch is not None
        # Spark writes each record in a union with "null" if it is given such a schema.
        kept = [True] * self._is_optional
        if self._is_optional:
            self._add(w.ENTER, root)
        for position, node in enumerate(root.children):
            build = self._compile(node)
            kept += [position in wanted] * (len(self._steps) - len(kept))
            if position in wanted:
                self._columns.append((root.type.field(position).name, build))
        if self._is_optional:
            self._steps[0][w.TARGET] = len(self._steps)
        self._program = np.array(self._steps, np.int64).reshape(-1, w.FIELDS)
        self._kept = np.array(kept, bool)[:, None]
        # The share of the data's size that each buffer took last time.
        self._shares = np.zeros((len(self._steps), len(w.BUFFERS)))

    def decode(self, counts: Sequence[int], blocks: Sequence[bytes]) -> list[pa.Array]:
        """Return the columns of some decompressed blocks, which have these numbers of records."""
        data = np.frombuffer(b"".join([*blocks, bytes(w.SLACK)]), np.uint8)
        if len(data) >= 2**31:
            raise EtlError("it has a block of over 2 GiB. Write it again with smaller blocks.")
        ends = np.cumsum([len(block) for block in blocks])
        rows, records = sum(counts), np.array(counts, np.int64)
        room = (self._shares * len(data) * _SPARE).astype(np.int64)
        while (self._walk(data, ends, records, room) > room).any():
            room = self._used
        self._shares = self._used / len(data)
        valid = self._flags(0) if self._is_optional else np.ones(rows, bool)
        present, columns = int(np.count_nonzero(valid)), []
        for name, build in self._columns:
            try:
                columns.append(spread(build(present), valid))
            except pa.ArrowInvalid as error:
                raise EtlError(f'column "{name}" has a value outside its type: {error}') from None
        return columns

    def _walk(self, data: Vector, ends: Vector, counts: Vector, room: Vector) -> Vector:
        """Walk with so much room in each buffer, and return how much each needs."""
        # Before each buffer is a zero, which is the first offset of text and of lists.
        sizes = (room + w.SLACK + _OFFSET_BYTES) // _ALIGNMENT * _ALIGNMENT + _ALIGNMENT
        bounds = offsets_of(sizes.ravel()) + _ALIGNMENT
        self._starts = bounds[:-1].reshape(room.shape)
        self._arena = arena = np.frombuffer(pa.allocate_buffer(int(bounds[-1])), np.uint8)
        arena.view(np.int32)[self._starts // _OFFSET_BYTES - 1] = 0
        steps, places = self._program.copy(), np.array(w.BUFFERS)
        steps[:, places], steps[:, places + 1] = self._starts, self._starts + room
        if w.walk(data, ends, counts, steps, arena) < len(ends):
            raise OSError("a block does not hold the records that its schema describes")
        used: Vector = (steps[:, places] - self._starts) * self._kept
        self._used = used
        return used

    def _buffer(self, step: int, which: int, before: int = 0) -> Vector:
        place = step, w.BUFFERS.index(which)
        start = int(self._starts[place])
        return self._arena[start - before : start + int(self._used[place])]

    def _flags(self, step: int) -> Vector:
        return self._buffer(step, w.FLAGS).view(bool)

    def _validity(self, step: int) -> pa.Buffer | None:
        return bitmap(self._flags(step))

    def _offsets(self, step: int) -> Vector:
        return self._buffer(step, w.VALUES, _OFFSET_BYTES).view(np.int32)

    def _add(self, action: int, node: Node | None = None, width: int = 0, size: int = 0) -> int:
        null_byte = -1 if node is None or node.null_branch is None else 2 * node.null_branch
        self._steps.append([action, null_byte, width, size] + [0] * (w.FIELDS - 4))
        return len(self._steps) - 1

    def _compile(self, node: Node) -> Build:
        """Add the steps of a node."""
        if node.kind == "null":
            return partial(pa.nulls)
        if node.kind == "union":
            return self._compile_union(node)
        if node.kind not in ("record", "array"):
            return partial(self._leaf, node, self._add(_action(node), node, *_sizes(node)))
        is_array = node.kind == "array"
        step = self._add(w.FIRST_ITEM if is_array else w.ENTER, node, _OFFSET_BYTES)
        children = [self._compile(child) for child in node.children]
        if is_array:
            self._steps[self._add(w.NEXT_ITEM)][w.TARGET] = step
        self._steps[step][w.TARGET] = len(self._steps)
        return partial(self._lists if is_array else self._structs, node, step, children)

    def _compile_union(self, node: Node) -> Build:
        step = self._add(w.BRANCH, None, _OFFSET_BYTES, len(node.children))
        entries, exits, branches = [self._add(w.JUMP) for _ in node.children], [], []
        for entry, child in zip(entries, node.children, strict=True):
            self._steps[entry][w.TARGET] = len(self._steps)
            branches.append(self._compile(child))
            exits.append(self._add(w.JUMP))
        for each in exits:
            self._steps[each][w.TARGET] = len(self._steps)
        return partial(self._union, node, step, branches)

    def _leaf(self, node: Node, step: int, count: int) -> pa.Array:
        kind, values = node.type, self._buffer(step, w.VALUES)
        buffers = [values]
        if _action(node) == w.BYTES:
            buffers = [self._offsets(step), self._buffer(step, w.CONTENT)]
        elif node.kind == "boolean":
            buffers = [np.packbits(values, bitorder="little")]
        elif node.kind == "enum":
            kind = pa.int32()
        elif pa.types.is_interval(kind):
            buffers = [_intervals(values, self._flags(step))]
        validity = self._validity(step)
        array = pa.Array.from_buffers(kind, count, [validity, *map(pa.py_buffer, buffers)])
        if pa.types.is_decimal(kind) or pa.types.is_time(kind):
            array.validate(full=True)
        return texts(node.symbols).take(array) if node.kind == "enum" else array

    def _structs(self, node: Node, step: int, fields: list[Build], count: int) -> pa.Array:
        valid = np.ones(count, bool) if node.null_branch is None else self._flags(step)
        present = int(np.count_nonzero(valid))
        children = [build(present) for build in fields]
        return spread(pa.Array.from_buffers(node.type, present, [None], children=children), valid)

    def _lists(self, node: Node, step: int, item: list[Build], count: int) -> pa.Array:
        offsets = self._offsets(step)
        items = item[0](int(offsets[-1]))
        if pa.types.is_map(node.type):
            items = pa.StructArray.from_arrays(
                items.flatten(), fields=list(node.type.field(0).type)
            )
        buffers = [self._validity(step), pa.py_buffer(offsets)]
        return pa.Array.from_buffers(node.type, count, buffers, children=[items])

    def _union(self, node: Node, step: int, branches: list[Build], count: int) -> pa.Array:
        chosen = self._buffer(step, w.VALUES).view(np.int32)
        members, valid = [], np.zeros(count, bool)
        for number, (child, build) in enumerate(zip(node.children, branches, strict=True)):
            if child.kind != "null":
                valid |= (places := chosen == number)
                members.append(spread(build(int(np.count_nonzero(places))), places))
        if len(members) < 2:
            return members[0] if members else pa.nulls(count)
        if pa.types.is_struct(node.type):
            return pa.StructArray.from_arrays(members, node.type.names, mask=to_arrow(~valid))
        return pc.coalesce(*(each.cast(node.type) for each in members))


def _action(node: Node) -> int:
    if pa.types.is_decimal(node.type):
        return w.DECIMAL
    if node.kind in ("int", "long", "enum"):
        return w.NUMBER
    return w.BYTES if node.kind in ("string", "bytes") else w.RAW


def _sizes(node: Node) -> tuple[int, int]:
    """Return a leaf's WIDTH and SIZE."""
    if pa.types.is_decimal(node.type):
        return node.type.byte_width, node.size if node.kind == "fixed" else -1
    if _action(node) == w.RAW:
        return _RAW_WIDTHS.get(node.kind, node.size), 0
    return 8 if node.kind == "long" else 4, 0


def _intervals(values: Vector, flags: Vector) -> Vector:
    """Convert Avro's durations, which are unsigned months, days and milliseconds."""
    parts = values.view(np.uint32).reshape(-1, 3).astype(np.int64)
    if len(flags):
        parts[~flags] = 0
    if parts[:, :2].max(initial=0) >= 2**31:
        raise pa.ArrowInvalid("a duration has too many months or days")
    intervals = np.empty(len(parts), _INTERVAL)
    intervals["months"], intervals["days"], intervals["nanoseconds"] = (parts * [1, 1, 10**6]).T
    return intervals.view(np.uint8)
