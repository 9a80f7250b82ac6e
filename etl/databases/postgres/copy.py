"""PostgreSQL through psycopg 2 or 3, whose rows come by COPY as CSV."""

import io
import os
import queue
import socket
import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from typing import IO, Any, ClassVar

import pyarrow as pa
import pyarrow.csv
import sqlalchemy as sa

from etl.databases.model import Batches, Column
from etl.databases.postgres.flavour import sqlstate
from etl.databases.transport import CONNECT_SECONDS, Reading, Transport, raw
from etl.errors import EtlError
from etl.formats.csv.plain import Grid
from etl.formats.csv.syntax import Syntax
from etl.values.arrays import whole

_WITH_COPY = ("psycopg2", "psycopg")

# A NULL in a single column is an empty line.
_PARSE = pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False)


class Copy(Transport):
    """Reads with COPY, or with the plain reader if the driver is pg8000."""

    drivers: ClassVar = {"psycopg2": "psycopg2", "psycopg": "psycopg", "pg8000": "pg8000"}
    packages: ClassVar = {"psycopg2": "psycopg2-binary", "psycopg": '"psycopg[binary]"'}
    extra = "postgres"

    def connect_args(self, url: sa.URL) -> dict[str, Any]:
        defaults: dict[str, Any] = {"application_name": "dask-etl"}
        if url.get_driver_name() in _WITH_COPY:
            defaults |= {"connect_timeout": CONNECT_SECONDS, "keepalives_idle": 60}
        unset = {name: value for name, value in defaults.items() if name not in url.query}
        if url.get_driver_name() == "psycopg":
            # A prepared statement would outlast the transaction on a pooler's connection.
            unset["prepare_threshold"] = None
        return unset | ({"client_encoding": "utf8"} if "connect_timeout" in defaults else {})

    def close(self, connection: sa.Connection) -> None:
        # The server counts a connection until its process has ended, which closes the socket.
        # Waiting for that keeps the next page's connection within max_connections.
        watch = None
        with suppress(Exception):
            watch = socket.socket(fileno=os.dup(raw(connection).fileno()))
        super().close(connection)
        if watch:
            with watch, suppress(OSError):
                watch.settimeout(5)
                while watch.recv(1 << 16):
                    pass

    def is_transient(self, error: BaseException) -> bool:
        return sqlstate(error).startswith("08")  # The connection was lost.

    def read(self, reading: Reading) -> Batches:
        if reading.connection.dialect.driver not in _WITH_COPY:
            return super().read(reading)
        return read(reading, reading.statement)


def read(reading: Reading, sql: str) -> Batches:
    """Run a statement inside COPY, and yield its rows as arrays."""
    connection, columns = reading.connection, reading.columns
    cursor = raw(connection).cursor()
    statement = f"COPY ({sql}) TO STDOUT (FORMAT csv, ENCODING 'UTF8')"

    def copy(file: IO[bytes]) -> None:
        if connection.dialect.driver == "psycopg2":
            cursor.copy_expert(statement, file)
        else:
            with cursor.copy(statement) as rows:
                file.writelines(rows)

    count = 0
    with closing(_chunks(copy, raw(connection).cancel, reading.batch_bytes)) as chunks:
        for chunk in chunks:
            arrays = _parse(chunk, columns)
            count += len(arrays[0])
            yield arrays
    if count != cursor.rowcount:
        raise EtlError(f"PostgreSQL sent {cursor.rowcount:,} rows, but {count:,} were parsed.")


def _parse(chunk: bytes, columns: Sequence[Column]) -> list[pa.Array]:
    """Return each column in its own type where that is quick, and else as text."""
    if (grid := Grid.of(chunk, Syntax(b","))) and grid.width == len(columns):
        return [grid.column(place, column.type) for place, column in enumerate(columns)]
    names = [str(place) for place in range(len(columns))]
    # A first line to skip keeps Arrow from taking a value's U+FEFF for a byte order mark.
    chunk = b"-\n" + chunk
    # One block, since Arrow loses the LF of a quoted CRLF that straddles two.
    reading = pyarrow.csv.ReadOptions(
        column_names=names, use_threads=False, block_size=len(chunk) + 1, skip_rows=1
    )
    converting = pyarrow.csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.string()),
        null_values=[""],
        strings_can_be_null=True,
        quoted_strings_can_be_null=False,
        check_utf8=False,
    )
    table = pyarrow.csv.read_csv(pa.BufferReader(chunk), reading, _PARSE, converting)
    return list(map(whole, table.columns))


class _Receiver(io.RawIOBase):
    """Receives whole rows: drivers write a row at a time, and a buffer never splits a write."""

    def __init__(self) -> None:
        self.chunks: queue.Queue[bytes | BaseException | None] = queue.Queue(maxsize=1)
        self.is_wanted = True

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        if self.is_wanted:
            self.chunks.put(bytes(data))
        return len(data)


def _chunks(
    copy: Callable[[IO[bytes]], None], cancel: Callable[[], None], size: int
) -> Generator[bytes, None, None]:
    """Run COPY in a thread, because the driver pushes rows and the caller pulls them."""
    receiver = _Receiver()

    def pump() -> None:
        try:
            with io.BufferedWriter(receiver, size) as file:
                copy(file)
            receiver.chunks.put(None)
        except BaseException as error:
            receiver.chunks.put(error)

    thread = threading.Thread(target=pump, name="etl-copy", daemon=True)
    thread.start()
    item: bytes | BaseException | None = b""
    try:
        while isinstance(item := receiver.chunks.get(), bytes):
            yield item
        if item:
            raise item
    finally:
        if isinstance(item, bytes):
            receiver.is_wanted = False
            with suppress(Exception):  # A dead connection has nothing to cancel.
                cancel()
            while isinstance(receiver.chunks.get(), bytes):
                pass
        thread.join()
