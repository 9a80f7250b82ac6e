"""Cut a JSON array into its items while it streams by. What is inside an item is checked later."""

# In a kernel, NumPy's integers and booleans are the same as Python's.
# mypy: disable-error-code="arg-type, assignment, no-any-return, return-value"

from collections.abc import Iterable, Iterator

import numpy as np

from etl.errors import EtlError
from etl.formats.options import FileOptions
from etl.formats.records import Records
from etl.formats.stream import too_long
from etl.kernels import kernel
from etl.kernels.instructions import bytes_equal, store8, trailing_zeros
from etl.values.arrays import Positions
from etl.values.plain import PADDING, Bytes, byte_at

_SPACES = b" \t\r\n"
_QUOTE, _BACKSLASH, _COMMA, _SPACE, _TAB, _CR, _LF, _OPEN, _CLOSE, _END = b'"\\, \t\r\n{}]'
_TO_BRACE = 0x20  # With this bit set, a square bracket becomes a curly one.
_MORE, _ENDED, _NO_ITEM, _STRAY_BRACE = range(4)
_FAULTS = {_NO_ITEM: "an item is missing beside this comma", _STRAY_BRACE: "a } closes nothing"}


def read_items(
    data: Iterable[bytes], position: int, path: str, options: FileOptions
) -> Iterator[Records]:
    """Yield batches of the items of the array that is the whole of a file's UTF-8 from `position`.

    Line breaks between an item's tokens become spaces, so that each item is a line of JSON Lines.
    """
    pieces, limit = iter(data), options.max_record_size
    piece, position = _skip_spaces(b"", pieces, position)
    if not piece.startswith(b"["):
        raise _no_array(path, piece)
    piece, position = _skip_spaces(piece[1:], pieces, position + 1)
    state, used = (_ENDED, 1) if piece.startswith(b"]") else (_MORE, 0)
    while state == _MORE:
        text = np.frombuffer(bytearray().join([piece, bytes(PADDING)]), np.uint8)
        starts, ends = np.empty((2, len(piece) // 2 + 1), np.int64)
        count, used, state = _find_items(text, len(piece), starts, ends)
        starts, ends = starts[:count].copy(), ends[:count].copy()
        for start in starts[ends - starts > limit][:1]:
            raise too_long(path, position + start, options)
        if count:
            yield Records(text.data[:used], starts, ends, starts + position)
        if state in _FAULTS:
            raise EtlError(f"{path}, byte {position + used}: not valid JSON: {_FAULTS[state]}.")
        if state == _MORE:
            unfinished = piece[used:].lstrip(_SPACES)
            position += len(piece) - len(unfinished)
            if len(unfinished.rstrip(_SPACES)) > limit:
                raise too_long(path, position, options)
            if len(piece := _doubled(unfinished, pieces)) == len(unfinished):
                raise EtlError(
                    f"{path}, from byte {position}: the file ends inside the array. It is cut "
                    "off, or a quote or bracket is never closed. Copy the file again."
                )
    rest, position = _skip_spaces(piece[used:], pieces, position + used)
    if rest:
        raise EtlError(
            f"{path}, byte {position}: more text follows the end of the array. A file must hold "
            "one array and nothing else."
        )


def _skip_spaces(piece: bytes, pieces: Iterator[bytes], position: int) -> tuple[bytes, int]:
    """Return the bytes from the next that is no space on, and their position. There may be none."""
    while True:
        rest = piece.lstrip(_SPACES)
        position += len(piece) - len(rest)
        if rest or (following := next(pieces, None)) is None:
            return rest, position
        piece = following


def _doubled(piece: bytes, pieces: Iterator[bytes]) -> bytes:
    """Add at least as many bytes again, so that searching a long item takes linear time."""
    held, added = [piece], 0
    for following in pieces:
        held.append(following)
        if (added := added + len(following)) > len(piece):
            break
    return b"".join(held)


def _no_array(path: str, head: bytes) -> EtlError:
    if not head:
        return EtlError(f"{path} is empty, and may be cut off. An array without rows is [].")
    advice = ""
    if head.startswith(b"{"):
        advice = (
            " If it has an object on each line, use etl.read_jsonl. If the array lies under a key, "
            "take it out first, as `jq .key` does."
        )
    shown = head[:40].decode(errors="replace")
    return EtlError(f"{path} is not a JSON array: it begins with {shown!r}.{advice}")


@kernel
def _find_items(text: Bytes, size: int, starts: Positions, ends: Positions) -> tuple[int, int, int]:
    """Note the whole items. Return their number, where the rest or the fault begins, and why."""
    count = used = at = depth = 0
    first = last = -1
    while at < size and count < len(starts):
        byte = byte_at(text, at)
        if byte <= _SPACE and byte in (_SPACE, _LF, _CR, _TAB):
            store8(text, at, _SPACE)
        elif depth == 0 and byte in (_COMMA, _END):
            if first < 0:
                return count, at, _NO_ITEM
            starts[count], ends[count] = first, last + 1
            count, used, first = count + 1, at + 1, -1
            if byte == _END:
                return count, used, _ENDED
        else:
            first = at if first < 0 else first
            if byte == _QUOTE:
                at = _closing_quote(text, at + 1, size)
            depth += np.int64(byte | _TO_BRACE == _OPEN) - np.int64(byte | _TO_BRACE == _CLOSE)
            if depth < 0:
                return count, at, _STRAY_BRACE
            last = at
        at += 1
    return count, used, _MORE


def _closing_quote(text: Bytes, at: int, size: int) -> int:
    while at < size:
        run = trailing_zeros(bytes_equal(text, at, _QUOTE) | bytes_equal(text, at, _BACKSLASH))
        at += run
        if run < 64:
            if byte_at(text, at) == _QUOTE:
                return at
            at += 2
    return size
