"""Write one task's rows as staged files, and join staged files in order."""

import io
import itertools
import posixpath
import uuid
import zlib
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO, cast

import pyarrow as pa

from etl.formats.base import Format, Write
from etl.sinks.folder.partitioning import file_schema, partitions
from etl.storage.base import WritableStore
from etl.values.batches import gathered

_OPEN_FILES = 32
_PARTITION_BYTES = 32 << 20


@dataclass(frozen=True)
class Piece:
    """A staged file. `folder` is its Hive partition, such as "year=2024/month=1", or ""."""

    name: str
    folder: str
    rows: int
    bytes: int
    checksum: str


@dataclass(frozen=True)
class PieceWriter:
    """Writes pieces into `folder`. `output` is the folder that they will move to, if that exists.

    Each try of a task has files of its own, and only those in its receipt are published.
    """

    format: Format
    store: WritableStore
    folder: str
    partition_by: tuple[str, ...] = ()
    output: str | None = None

    def write(self, tables: Iterator[pa.Table], *, joined: bool) -> list[Piece]:
        """Write tables, of which there is at least one. With `joined`, only `join` can use them.

        Without `partition_by` there is one piece. With it, a folder may have several, in row order.
        """
        format, partition_by = self.format, self.partition_by
        # A function that gave no rows may not have shown its columns, and a partition needs rows.
        first = next((table for table in tables if table.num_rows or not partition_by), None)
        if first is None:
            return []
        schema = file_schema(first.schema, partition_by)
        tables = itertools.chain(iter([first]), tables)
        del first
        tallies: list[_Tally] = []

        @contextmanager
        def piece(partition: str) -> Iterator[Write]:
            def write(table: pa.Table) -> None:
                tally.rows += table.num_rows
                write_table(table)

            with self._create(partition) as tally:
                tallies.append(tally)
                with format.writer(cast(BinaryIO, tally), schema, joined=joined) as write_table:
                    yield write

        with ExitStack() as stack:
            if not partition_by:
                write = stack.enter_context(piece(""))
                for table in gathered(filter(len, tables), format.gather_bytes):
                    write(table)
                    del table  # Or it would stay in memory while the next is gathered.
            else:
                writers: dict[str, tuple[ExitStack, Write]] = {}
                stack.callback(lambda: _close_all([closer for closer, _ in writers.values()]))
                for table in gathered(filter(len, tables), _PARTITION_BYTES):
                    for partition, rows in partitions(table, partition_by):
                        if partition not in writers:
                            # Closing the newest keeps the others open when folders take turns.
                            if len(writers) == _OPEN_FILES:
                                writers.popitem()[1][0].close()
                            closer = ExitStack()
                            writers[partition] = closer, closer.enter_context(piece(partition))
                        writers[partition][1](rows)
        return [tally.piece() for tally in tallies]

    def join(self, schema: pa.Schema, pieces: Sequence[Piece]) -> Piece:
        """Concatenate pieces of one partition, in order, into a new one."""

        def sources() -> Generator[BinaryIO, None, None]:
            for piece in pieces:
                if piece.rows:
                    with self.store.open(f"{self.folder}/{piece.name}") as source:
                        yield source

        with (
            self._create(pieces[0].folder if pieces else "") as tally,
            closing(sources()) as opened,
        ):
            tally.rows = sum(piece.rows for piece in pieces)
            self.format.join(opened, cast(BinaryIO, tally), schema)
        return tally.piece()

    @contextmanager
    def _create(self, partition: str) -> Iterator["_Tally"]:
        name = uuid.uuid4().hex
        with self.store.create(f"{self.folder}/{name}", self._home(partition)) as stream:
            yield _Tally(stream, name, partition)

    def _home(self, partition: str) -> str | None:
        """Return the folder from which a part inherits: its partition's, or the nearest above."""
        while self.output and partition:
            if self.store.stat(home := f"{self.output}/{partition}"):
                return home
            partition = posixpath.dirname(partition)
        return self.output


def checksum(stream: BinaryIO) -> str:
    """Compute `Piece.checksum` from a file's bytes."""
    crc = 0
    while chunk := stream.read(4 << 20):
        crc = zlib.crc32(chunk, crc)
    return _spelt(crc)


def _spelt(crc: int) -> str:
    return f"crc32:{crc:08x}"


def _close_all(closers: list[ExitStack]) -> None:
    with ExitStack() as stack:
        for closer in closers:
            stack.push(closer)


class _Tally(io.RawIOBase):
    """Counts and sums what passes to a stream. Closing it leaves the stream open."""

    def __init__(self, stream: BinaryIO, name: str, partition: str) -> None:
        self._stream, self._name, self._partition = stream, name, partition
        self.rows = self._size = self._crc = 0

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        view = memoryview(data)
        self._stream.write(view)
        self._crc = zlib.crc32(view, self._crc)
        self._size += view.nbytes
        return view.nbytes

    def tell(self) -> int:
        return self._size

    def close(self) -> None:
        """Stay open: a codec closes its stream, and `join` writes on after it."""

    def piece(self) -> Piece:
        return Piece(self._name, self._partition, self.rows, self._size, _spelt(self._crc))
