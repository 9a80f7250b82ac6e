"""PostgreSQL's fast reader: COPY as CSV."""

import io
import queue
import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from typing import IO, Any

import pyarrow as pa
import pyarrow.csv

from etl.databases.model import Batches, Column
from etl.databases.plain import BATCH_BYTES
from etl.errors import EtlError
from etl.formats.csv.plain import Grid
from etl.formats.csv.syntax import Syntax

DRIVERS = ("psycopg2", "psycopg")

# A NULL in a single column is an empty line.
_PARSE = pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False)


def read(driver: str, connection: Any, sql: str, columns: Sequence[Column]) -> Batches:
    """Run a statement on the driver's own connection and yield its rows as arrays."""
    cursor = connection.cursor()
    statement = f"COPY ({sql}) TO STDOUT (FORMAT csv, ENCODING 'UTF8')"

    def copy(file: IO[bytes]) -> None:
        if driver == "psycopg2":
            cursor.copy_expert(statement, file)
        else:
            with cursor.copy(statement) as rows:
                file.writelines(rows)

    count = 0
    with closing(_chunks(copy, connection.cancel)) as chunks:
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
    return [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]


class _Sink(io.RawIOBase):
    """Receives whole rows: drivers write a row at a time, and a buffer never splits a write."""

    def __init__(self) -> None:
        self.chunks: queue.Queue[bytes | BaseException | None] = queue.Queue(maxsize=1)
        self.wanted = True

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        if self.wanted:
            self.chunks.put(bytes(data))
        return len(data)


def _chunks(
    copy: Callable[[IO[bytes]], None], cancel: Callable[[], None]
) -> Generator[bytes, None, None]:
    """Run COPY in a thread, because the driver pushes rows and the caller pulls them."""
    sink = _Sink()

    def pump() -> None:
        try:
            with io.BufferedWriter(sink, BATCH_BYTES) as file:
                copy(file)
            sink.chunks.put(None)
        except BaseException as error:
            sink.chunks.put(error)

    thread = threading.Thread(target=pump, name="etl-copy", daemon=True)
    thread.start()
    item: bytes | BaseException | None = b""
    try:
        while isinstance(item := sink.chunks.get(), bytes):
            yield item
        if item:
            raise item
    finally:
        if isinstance(item, bytes):
            sink.wanted = False
            with suppress(Exception):  # A dead connection has nothing to cancel.
                cancel()
            while isinstance(sink.chunks.get(), bytes):
                pass
        thread.join()
