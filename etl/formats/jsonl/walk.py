"""Kernels that check lines of JSON, and find the values that belong to each node of a schema."""

# In a kernel, NumPy's integers and booleans are the same as Python's.
# mypy: disable-error-code="arg-type, assignment, return-value"

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from etl.formats.jsonl.tokens import INVALID, QUOTE, after_spaces, bare_end, is_null, string
from etl.kernels import kernel
from etl.kernels.instructions import compare, load64, store8
from etl.values.arrays import Positions
from etl.values.cells import Cells
from etl.values.plain import Bytes, byte_at

STRING, BARE, OBJECT, LIST, OTHER_KEYS = 1, 2, 4, 8, 16
"""What a node accepts besides null. Numbers and booleans are bare."""
IGNORED, ROOT = 0, 1
"""The node of the values that are only checked, and that of the lines."""
DEEPEST = 64

_OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_LIST, _CLOSE_LIST, _COMMA, _COLON = b"{}[],:"
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Tree(NamedTuple):
    """A schema's nodes. The items of a list are the node after it.

    The key of node `n` lies in `keys` from `key_offsets[n]` on. `parents` has the object that holds
    each key. `slots` is a hash table of the nodes by those two, whose size is a power of two.
    """

    accepts: Positions
    parents: Positions
    keys: Bytes
    key_offsets: Positions
    slots: Positions


class Found(NamedTuple):
    """What a walk has found so far.

    `tape` has the node, row, start and length of each value but null. A list's length counts its
    items. The rows of a list's items are counted through the batch, and a member has its object's.
    For each node, `rows` has the number of rows up to its last value and `seen` whether it has any
    on the tape. `stack` has the node, row, closing byte and place on the tape of each open value.
    """

    tape: NDArray[np.int32]
    rows: Positions
    seen: Positions
    stack: NDArray[np.int32]


@kernel
def walk(text: Bytes, starts: Positions, ends: Positions, tree: Tree, found: Found) -> int:
    """Return the length of the tape, or `INVALID` unless each line is blank or fits the tree."""
    for node in range(ROOT + 1, len(tree.parents)):
        at, length = tree.key_offsets[node], tree.key_offsets[node + 1] - tree.key_offsets[node]
        if tree.parents[node] != IGNORED:
            tree.slots[_slot(tree, tree.parents[node], tree.keys, at, length)] = node
    used = 0
    for line in range(len(starts)):
        store8(text, ends[line], 0)
        at = after_spaces(text, starts[line])
        if at == ends[line]:
            continue
        if byte_at(text, at) != _OPEN_OBJECT:
            return INVALID
        at, used = _walk_line(text, at, tree, found, used)
        if at != ends[line]:
            return INVALID
    return used


@kernel
def scatter(tape: NDArray[np.int32], firsts: Positions, cells: Cells) -> None:
    """Put each value into its row of the cells of its node, which begin at `firsts[node]`."""
    for entry in range(len(tape)):
        cell = firsts[tape[entry, 0]] + tape[entry, 1]
        cells.starts[cell], cells.lengths[cell] = tape[entry, 2], tape[entry, 3]


def _walk_line(text: Bytes, at: int, tree: Tree, found: Found, used: int) -> tuple[int, int]:
    """Return the end of an object and the spaces after it, or `INVALID`, and the tape's length."""
    tape, stack = found.tape, found.stack
    node, row, depth = ROOT, found.rows[ROOT], 0
    parent = parent_row = closer = parent_entry = 0
    while True:
        kind, start, length, at = _value(text, at)
        if at == INVALID or kind & ~tree.accepts[np.uint64(node)]:
            return INVALID, used
        if node != IGNORED:
            if found.rows[np.uint64(node)] > row:  # The object has this key twice.
                return INVALID, used
            found.rows[np.uint64(node)] = row + 1
            if kind:
                _put(tape, used, (node, row, start, length))
                found.seen[np.uint64(node)], used = 1, used + 1
        at = after_spaces(text, at)
        opened = kind >= OBJECT
        if opened:
            if depth == DEEPEST:
                return INVALID, used
            _put(stack, depth, (parent, parent_row, closer, parent_entry))
            parent, parent_row, parent_entry, depth = node, row, used - 1, depth + 1
            closer = _CLOSE_OBJECT if kind == OBJECT else _CLOSE_LIST
        while byte_at(text, at) == closer:
            at, depth, opened = after_spaces(text, at + 1), depth - 1, False
            if not depth:
                return at, used
            parent, parent_row, closer, parent_entry = stack[depth]
        if not opened:
            if byte_at(text, at) != _COMMA:
                return INVALID, used
            at = after_spaces(text, at + 1)
        if closer == _CLOSE_OBJECT:
            node, at = _member(text, at, tree, parent)
            row = parent_row
            if at == INVALID:
                return INVALID, used
        elif parent == IGNORED:
            node = IGNORED
        else:
            node, row = parent + 1, found.rows[parent + 1]
            tape[parent_entry, 3] += 1


def _put(table: NDArray[np.int32], row: int, values: tuple[int, int, int, int]) -> None:
    for column in range(4):
        table[np.uint64(row), column] = values[column]


def _value(text: Bytes, at: int) -> tuple[int, int, int, int]:
    """Read a scalar or an opening bracket. Return its kind, start, length and end."""
    first = byte_at(text, at)
    if first == QUOTE:
        start, length, end = string(text, at + 1)
        return STRING, start, length, end
    if first == _OPEN_OBJECT:
        return OBJECT, at, 0, at + 1
    if first == _OPEN_LIST:
        return LIST, at, 0, at + 1
    if is_null(text, at):
        return 0, 0, 0, at + 4
    end = bare_end(text, at)
    return BARE, at, end - at, end


def _member(text: Bytes, at: int, tree: Tree, parent: int) -> tuple[int, int]:
    """Read a key and its colon. Return its node, and where its value begins."""
    if byte_at(text, at) != QUOTE:
        return IGNORED, INVALID
    start, length, at = string(text, at + 1)
    if at == INVALID:
        return IGNORED, INVALID
    node = tree.slots[np.uint64(_slot(tree, parent, text, start, length))]
    at = after_spaces(text, at)
    if byte_at(text, at) != _COLON or (node == IGNORED and not tree.accepts[parent] & OTHER_KEYS):
        return IGNORED, INVALID
    return node, after_spaces(text, at + 1)


def _slot(tree: Tree, parent: int, text: Bytes, at: int, length: int) -> int:
    """Find the slot that holds a key of an object, or else the free one in which it belongs."""
    mixed = np.uint64(parent) * _MIXER
    for offset in range(0, length, 8):
        word = load64(text, at + offset) << 8 * max(offset + 8 - length, 0)
        mixed = (mixed ^ word ^ mixed >> 32) * _MIXER
    mask = len(tree.slots) - 1
    slot = np.int64((mixed ^ mixed >> 32) * _MIXER >> 32) & mask
    while True:
        node = tree.slots[slot]
        start, stop = tree.key_offsets[node], tree.key_offsets[node + 1]
        alike = tree.parents[node] == parent and stop - start == length
        if node == IGNORED or (alike and not compare(tree.keys, start, text, at, length)):
            return slot
        slot = slot + 1 & mask
