"""Take the rows of a binary COPY from libpq, and find the values in them.

Each message is one row: the number of its values, and then each as its length and its bytes. The
first message begins with a header, and the last holds -1 for the number of values.
"""

from collections.abc import Generator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from etl.databases.fields import NULL, Fields, Spans, row_buffer
from etl.databases.postgres.libpq import Link
from etl.errors import EtlError
from etl.kernels import kernel
from etl.kernels.instructions import address_of, bytes_at, call_c, copy, load_big16, load_big32
from etl.values.arrays import Vector
from etl.values.plain import PADDING

# Why the kernel has returned.
_FULL, _STARVED, _ENDED, _FAILED, _MALFORMED = range(5)
# What it keeps between calls: the message that did not fit, and whether the header is past.
_ADDRESS, _LENGTH, _BEGUN = range(3)

_HEADER_BYTES = 19  # The last four give the length of an extension.
_TRAILER, _END_OF_COPY, _WITHOUT_WAITING = -1, -1, 1


class _Calls(NamedTuple):
    """The addresses of a connection, and of the functions that read from it."""

    connection: int
    get_copy_data: int
    consume_input: int
    free: int


def copy_rows(link: Link, sql: str, spans: Spans, size: int) -> Generator[list[Fields], None, None]:
    """Run a SELECT inside COPY. Yield batches of about `size` bytes, each good until the next."""
    functions = [
        link.address_of(f"PQ{name}") for name in ("getCopyData", "consumeInput", "freemem")
    ]
    usual, held = row_buffer(size), np.zeros(3, np.int64)
    state, count = _FULL, 0
    try:
        link.begin_copy(f"COPY ({sql}) TO STDOUT (FORMAT binary)")
        while state == _FULL:
            data = usual if held[_LENGTH] <= size else row_buffer(int(held[_LENGTH]))
            rows = used = 0
            while True:
                calls = _Calls(link.handle, *functions)
                state, rows, used = _take_rows(calls, held, data, spans, rows, used)
                if state != _STARVED:
                    break
                link.receive()
            count += rows
            if state != _FULL:
                _check_end(link, state, count)
            if rows:
                yield spans.fields(data, rows)
    finally:
        link.library.PQfreemem(int(held[_ADDRESS]))
        if state != _ENDED:
            with suppress(Exception):  # A dead connection has nothing to cancel.
                link.connection.cancel()


def _check_end(link: Link, state: int, count: int) -> None:
    if state == _FAILED:
        raise link.error()
    if state == _MALFORMED:
        raise EtlError(f"Row {count + 1:,} of a page from PostgreSQL is not in COPY's format.")
    if (sent := link.end_copy()) != count:
        raise EtlError(f"PostgreSQL sent {sent:,} rows, but {count:,} were read.")


@kernel
def _take_rows(
    calls: _Calls, held: Vector, data: Vector, spans: Spans, rows: int, used: int
) -> tuple[int, int, int]:
    """Add the rows that have come to those in `data`. Return a state, and `rows` and `used`."""
    while rows < spans.starts.shape[1]:
        length = held[_LENGTH] if held[_ADDRESS] else _next_message(calls, held)
        if length <= 0:
            return (
                _STARVED if not length else _ENDED if length == _END_OF_COPY else _FAILED,
                rows,
                used,
            )
        at, stop = used, used + length
        if stop > len(data) - PADDING:
            break
        copy(data, at, bytes_at(held[_ADDRESS], length), 0, length)
        call_c(calls.free, held[_ADDRESS])
        held[_ADDRESS] = held[_LENGTH] = 0
        if not held[_BEGUN]:
            held[_BEGUN] = 1
            at += _HEADER_BYTES + max(load_big32(data, at + _HEADER_BYTES - 4), 0)
        if at == stop or (at + 2 == stop and load_big16(data, at) == _TRAILER):
            continue
        if not _find_values(data, at, stop, spans, rows):
            return _MALFORMED, rows, used
        rows, used = rows + 1, stop
    return _FULL, rows, used


def _next_message(calls: _Calls, held: Vector) -> int:
    """Have libpq put a message's address in `held`. Return its length, or 0 if none has come."""
    length = call_c(calls.get_copy_data, calls.connection, address_of(held), _WITHOUT_WAITING)
    if not length:
        # If this fails, so does the caller's next attempt, which reports why.
        call_c(calls.consume_input, calls.connection)
        length = call_c(calls.get_copy_data, calls.connection, address_of(held), _WITHOUT_WAITING)
    held[_LENGTH] = max(length, 0)
    return length  # type: ignore[no-any-return]


def _find_values(data: Vector, at: int, stop: int, spans: Spans, row: int) -> bool:
    """Note where a row's values lie, and tell whether they fill `data[at:stop]` exactly."""
    if at > stop or load_big16(data, at) != len(spans.starts):
        return False
    at += 2
    for column in range(len(spans.starts)):
        length = load_big32(data, at)
        spans.starts[column, row], spans.lengths[column, row] = at + 4, length
        at += 4 + max(length, 0)
        if at > stop or length < NULL:
            return False
    return at == stop
