"""MySQL through its Python drivers. PyMySQL sends the query, and NumPy takes the rows apart.

A row is a packet: three bytes of length, a sequence number, and then each value as its length and
its text. One value of every row in a batch is located at a time.
"""

import struct
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from etl.databases.model import Batches
from etl.databases.mysql import pymysql_internals
from etl.databases.transport import CONNECT_SECONDS, Reading, Transport, raw
from etl.values.arrays import Positions, from_offsets, to_arrow

_RECEIVE_BYTES = 1 << 20
_LONGEST_PACKET = 0xFFFFFF
_NULL, _END, _ERROR = 0xFB, 0xFE, 0xFF
# A first byte above _NULL says how many bytes of length follow.
_LENGTH_BYTES = {0xFC: 2, 0xFD: 3, 0xFE: 8}
_HEADER = struct.Struct("<I")


class Wire(Transport):
    """Takes PyMySQL's packets apart itself, and uses the plain reader with any other driver."""

    drivers: ClassVar = {"pymysql": "pymysql", "mysqldb": "MySQLdb"}
    packages: ClassVar = {"MySQLdb": "mysqlclient"}
    extra = "mysql"

    def create_engine(self) -> sa.Engine:
        engine = super().create_engine()
        if engine.dialect.driver != "pymysql":
            return engine
        kind = pymysql_internals.sharing_tls(engine.dialect.loaded_dbapi.connections.Connection)

        def connect(_: Any, __: Any, args: Any, options: dict[str, Any]) -> Any:
            connection = kind(*args, **options)
            if "read_timeout" not in self.address.url.query:
                pymysql_internals.lift_read_timeout(connection)
            return connection

        sa.event.listen(engine, "do_connect", connect)
        return engine

    def connect_args(self, url: sa.URL) -> dict[str, Any]:
        timeout = {} if "connect_timeout" in url.query else {"connect_timeout": CONNECT_SECONDS}
        if url.get_driver_name() == "pymysql" and "read_timeout" not in url.query:
            # PyMySQL's connect_timeout ends before the greeting. This one ends with the login.
            timeout["read_timeout"] = CONNECT_SECONDS
        # PyMySQL would send a password in Latin-1, where every other client uses UTF-8.
        as_bytes = url.get_driver_name() == "pymysql" and url.password
        login = {"password": str(url.password).encode()} if as_bytes else {}
        return {"charset": "utf8mb4", **timeout, **login}

    def close(self, connection: sa.Connection) -> None:
        is_open = not (connection.closed or connection.invalidated)
        if is_open and connection.dialect.driver == "pymysql":
            pymysql_internals.forget_result(raw(connection))
        super().close(connection)

    def cancel(self, connection: sa.Connection) -> None:
        # The protocol has no other way to stop a statement than from a second connection.
        with self.engine.connect() as other:
            other.exec_driver_sql(f"KILL QUERY {int(raw(connection).thread_id())}")

    def explain(self, error: BaseException) -> str:
        match error.args:
            case (int(code), str(message)):
                return f"{message} (error {code})"
        return super().explain(error)

    def read(self, reading: Reading) -> Batches:
        if reading.connection.dialect.driver != "pymysql":
            return super().read(reading)
        return read(reading)


class ServerError(Exception):
    """An error in place of a row. Like a driver's, its arguments are a code and a message."""


def read(reading: Reading) -> Batches:
    """Run a statement on a PyMySQL connection, which is of no more use if rows are left unread."""
    connection, columns = raw(reading.connection), reading.columns
    connection.query(reading.statement, unbuffered=True)
    for data, starts in _rows(pymysql_internals.take_over_result(connection), reading.batch_bytes):
        arrays = _values(data, starts, len(columns))
        yield [
            array if pa.types.is_binary(column.type) else array.view(pa.string())
            for array, column in zip(arrays, columns, strict=True)
        ]


def _rows(receive: Callable[[int], bytes], size: int) -> Iterator[tuple[bytearray, Positions]]:
    """Yield buffers of whole rows, with the position of each row's first value."""
    data = bytearray()
    starts: list[int] = []
    place = 0  # where the next packet begins
    while True:
        place = _skip_packets(data, place, starts)
        if data.startswith(b"\xff\xff\xff", place) and (joined := _join_packets(data, place)):
            starts.append(place + 4)
            place = joined
            continue
        finished = _drop_final(data, starts, place)
        if starts and (finished or place >= size):
            yield data, np.array(starts, np.int64)
            data, starts, place = data[place:], [], 0
        if finished:
            return
        if not (received := receive(min(size, _RECEIVE_BYTES))):
            raise ConnectionError("The server closed the connection before the last row.")
        data += received


def _skip_packets(data: bytearray, place: int, starts: list[int]) -> int:
    """Note each whole packet from `place` on, stopping at one that is continued in the next."""
    size, header, note = len(data), _HEADER.unpack_from, starts.append
    while (start := place + 4) <= size:
        length = header(data, place)[0] & _LONGEST_PACKET
        if start + length > size or length == _LONGEST_PACKET:
            break
        note(start)
        place = start + length
    return place


def _join_packets(data: bytearray, place: int) -> int | None:
    """Remove the inner headers of a row of 16 MiB or more, once all of it has come."""
    headers = []
    while data.startswith(b"\xff\xff\xff", place):
        place += 4 + _LONGEST_PACKET
        headers.append(place)
    end = place + 4 + int.from_bytes(data[place : place + 3], "little")
    if end > len(data):
        return None
    for header in reversed(headers):
        del data[header : header + 4]
    return end - 4 * len(headers)


def _drop_final(data: bytearray, starts: list[int], end: int) -> bool:
    """Take off the packet that ends the result, if it has come, or raise the error in its place."""
    if starts and data[starts[-1]] == _ERROR:
        start = starts.pop()
        # A server that has sent every row hangs up on a slow reader with an error, such as 4031.
        if not _drop_end(data, starts, start - 4):
            # The code, then "#" and five characters of SQLSTATE, then the message.
            code = int.from_bytes(data[start + 1 : start + 3], "little")
            raise ServerError(code, data[start + 9 : end].decode(errors="replace"))
        return True
    return _drop_end(data, starts, end)


def _drop_end(data: bytearray, starts: list[int], end: int) -> bool:
    found = bool(starts) and data[starts[-1]] == _END and end - starts[-1] < 9
    if found:
        starts.pop()
    return found


def _values(data: bytearray, places: Positions, count: int) -> Iterator[pa.Array]:
    """Yield each column of the rows that start at `places`, as bytes."""
    octets, rows = np.frombuffer(data, np.uint8), len(places)
    even = np.arange(0, 2 * rows, 2, dtype=np.int32)
    # The values and the gaps between them form one array, of which every other item is taken.
    offsets = np.empty(2 * rows, np.int32)
    for _ in range(count):
        first = octets.take(places)
        lengths, starts, valid = first.astype(np.int64), places + 1, None
        if first.max() >= _NULL:
            valid = first != _NULL
            lengths[first == _NULL] = 0
            for marker, width in _LENGTH_BYTES.items():
                (which,) = np.nonzero(first == marker)
                digits = octets[starts[which, None] + np.arange(width)].astype(np.int64)
                lengths[which] = (digits << 8 * np.arange(width)).sum(axis=1)
                starts[which] += width
        places = starts + lengths
        offsets[::2], offsets[1::2] = starts, places
        spans = from_offsets(pa.binary(), offsets, data)
        yield pc.take(spans, to_arrow(even, valid), boundscheck=False)
