"""Write one task's rows as staged files, and join staged files in order."""

import functools
import io
import itertools
import posixpath
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from typing import Any, BinaryIO, ClassVar, Self, cast

import pyarrow as pa
from isal.isal_zlib import crc32

from etl.formats.base import Format, Write
from etl.sinks.files.partitioning import Folders, file_schema, partitions
from etl.sinks.files.spill import to_spills
from etl.storage.base import OutputStore
from etl.storage.s3.upload import OpenUpload
from etl.values.batches import gathered

OPEN_FILES = 32
PARTITION_BYTES = 32 << 20
_CLOSING_FILES = 8


@dataclass(frozen=True)
class Piece:
    """A staged file. `folder` is its Hive partition, such as "year=2024/month=1", or "".

    A piece with `buckets`, which are offsets in it, is a spill: rows of many partitions, of which
    `assemble.finish` makes parts. On S3, one with an `upload` is that, and cannot be read back.
    """

    name: str
    folder: str
    rows: int
    bytes: int
    checksum: str
    buckets: Sequence[int] = ()
    upload: OpenUpload | None = None


@dataclass(frozen=True)
class PieceWriter:
    """Writes pieces into `folder`. `output` is the folder that they will move to, if that exists.

    Each try of a task has files of its own, and only those in its receipt are published.
    """

    format: Format
    store: OutputStore
    folder: str
    partition_by: tuple[str, ...] = ()
    output: str | None = None

    reads_at_once: ClassVar[int] = 1
    """How many threads of a task read staged files, to make up for a store's latency."""

    def file_schema(self, schema: pa.Schema) -> pa.Schema:
        """Return the columns that the files hold."""
        return file_schema(schema, self.partition_by)

    def partitions(self, table: pa.Table) -> Folders:
        """Find the folder of each row, and keep the columns that the files hold."""
        return partitions(table, self.partition_by)

    def in_place_of(self, name: str) -> Self:
        """Return the writer of pieces that take another's place in the order of the rows."""
        return self

    def write(self, tables: Iterator[pa.Table], *, joined: bool) -> list[Piece]:
        """Write tables, of which there is at least one. With `joined`, only `join` can use them.

        Without `partition_by` there is one piece. With it, there is one for each folder. But once
        the folders are too many to keep their files open, all further rows go to spills.
        """
        format, partition_by = self.format, self.partition_by
        # A function that gave no rows may not have shown its columns, and a partition needs rows.
        first = next((table for table in tables if table.num_rows or not partition_by), None)
        if first is None:
            return []
        schema = self.file_schema(first.schema)
        tables = itertools.chain(iter([first]), tables)
        del first
        with self.open_files(schema, joined=joined) as files:
            if not partition_by:
                files.open("")
                for table in gathered(filter(len, tables), format.gather_bytes):
                    files.write("", table)
                    del table  # Or it would stay in memory while the next is gathered.
            else:
                batches = gathered(filter(len, tables), PARTITION_BYTES)
                spills = False
                for folders in map(self.partitions, batches):
                    if spills := spills or files.would_be_open(folders.names) > OPEN_FILES:
                        files.close()
                        files.spill(folders, 0)
                    else:
                        for folder, rows in folders.tables():
                            files.write(folder, rows)
        return files.pieces

    def write_each(
        self, folders: Mapping[str, pa.Table], schema: pa.Schema, *, joined: bool
    ) -> list[Piece]:
        """Write a piece for each folder, one after another.

        Closing a file waits for the disk or for HDFS, which for a small one takes longer than
        writing it. So some files close in other threads while the next is written.
        """
        create = self._create_scratch if joined else self._create
        tallies, pending = [], deque[Future[None]]()
        with ThreadPoolExecutor(_CLOSING_FILES) as pool:
            for folder, rows in folders.items():
                if len(pending) == _CLOSING_FILES:
                    pending.popleft().result()
                with ExitStack() as stack:
                    tallies.append(tally := stack.enter_context(create(folder)))
                    tally.rows = len(rows)
                    with self.format.writer(cast(BinaryIO, tally), schema, joined=joined) as write:
                        write(rows)
                    pending.append(pool.submit(stack.pop_all().close))
            for each in pending:
                each.result()
        return [tally.piece() for tally in tallies]

    @contextmanager
    def open_files(self, schema: pa.Schema, *, joined: bool) -> Iterator["OpenFiles"]:
        with ExitStack() as stack:
            writer = functools.partial(self.format.writer, schema=schema, joined=joined)
            create = self._create_scratch if joined else self._create
            yield OpenFiles(create, self._create_scratch, writer, stack)

    def join(self, schema: pa.Schema, pieces: Sequence[Piece], *, joined: bool = True) -> Piece:
        """Concatenate pieces of one partition, which may have been written to be `joined`."""
        with (
            self._create(pieces[0].folder if pieces else "") as tally,
            closing(self._open_each([piece for piece in pieces if piece.rows])) as opened,
        ):
            tally.rows = sum(piece.rows for piece in pieces)
            join = self.format.join if joined else self.format.join_whole
            join(opened, cast(BinaryIO, tally), schema)
        return tally.piece()

    def join_each(
        self, schema: pa.Schema, groups: Sequence[Sequence[Piece]], *, joined: bool
    ) -> list[Piece]:
        """Make one piece of each group."""
        writers = (self.in_place_of(group[0].name) if group else self for group in groups)
        return [w.join(schema, g, joined=joined) for w, g in zip(writers, groups, strict=True)]

    def _open_each(self, pieces: Sequence[Piece]) -> Generator[BinaryIO, None, None]:
        for piece in pieces:
            with self.store.open(f"{self.folder}/{piece.name}") as source:
                yield source

    def _create_scratch(self, partition: str) -> AbstractContextManager["Tally"]:
        """Start a piece that will be read back, and not be published as it is."""
        return self._create(partition)

    @contextmanager
    def _create(self, partition: str) -> Iterator["Tally"]:
        name = uuid.uuid4().hex
        with self.store.create(f"{self.folder}/{name}", self._home(partition)) as stream:
            yield Tally(stream, name, partition)

    def _home(self, partition: str) -> str | None:
        """Return the folder from which a part inherits: its partition's, or the nearest above."""
        while self.output and partition:
            if self.store.stat(home := f"{self.output}/{partition}"):
                return home
            partition = posixpath.dirname(partition)
        return self.output


@dataclass
class OpenFiles:
    """The files of one task: an open one for each folder that it writes to, and those before."""

    _create: Callable[[str], AbstractContextManager["Tally"]]
    _create_scratch: Callable[[str], AbstractContextManager["Tally"]]
    _writer: Callable[[BinaryIO], AbstractContextManager[Write]]
    _stack: ExitStack
    _open: dict[str, tuple["Tally", Write]] = field(default_factory=dict)
    _tallies: list["Tally"] = field(default_factory=list)

    @property
    def pieces(self) -> list[Piece]:
        """Describe the files, once they are closed, in the order in which they were made."""
        return [tally.piece() for tally in self._tallies]

    def would_be_open(self, folders: Iterable[str]) -> int:
        """Count the files that would be open after writing to some folders."""
        return len(self._open) + sum(folder not in self._open for folder in folders)

    def open(self, folder: str) -> tuple["Tally", Write]:
        if folder not in self._open:
            self._tallies.append(tally := self._stack.enter_context(self._create(folder)))
            write = self._stack.enter_context(self._writer(cast(BinaryIO, tally)))
            self._open[folder] = tally, write
        return self._open[folder]

    def write(self, folder: str, rows: pa.Table) -> None:
        tally, write = self.open(folder)
        tally.rows += rows.num_rows
        write(rows)

    def spill(self, folders: Folders, depth: int) -> None:
        for spill in to_spills(folders, depth):
            with self._create_scratch("") as tally:
                self._tallies.append(tally)
                tally.rows = len(spill.rows)
                tally.buckets = spill.write(cast(BinaryIO, tally))

    def close(self) -> None:
        self._open.clear()
        self._stack.close()


def checksum(stream: BinaryIO) -> str:
    """Compute `Piece.checksum` from a file's bytes."""
    crc = 0
    while chunk := stream.read(4 << 20):
        crc = crc32(chunk, crc)
    return _spelt(crc)


def _spelt(crc: int) -> str:
    return f"crc32:{crc:08x}"


class Tally(io.RawIOBase):
    """Counts and sums what passes to a stream. Closing it leaves the stream open.

    If the stream is closed in the background, `ending` tells how that went.
    """

    def __init__(self, stream: BinaryIO, name: str, partition: str) -> None:
        self._stream, self._name, self._partition = stream, name, partition
        self.rows = self._size = self._crc = 0
        self.buckets: Sequence[int] = ()
        self.ending: Future[OpenUpload | None] | None = None

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        view = memoryview(data)
        self._stream.write(view)
        self._crc = crc32(view, self._crc)
        self._size += view.nbytes
        return view.nbytes

    def tell(self) -> int:
        return self._size

    def close(self) -> None:
        """Stay open: a codec closes its stream, and `join` writes on after it."""

    def piece(self) -> Piece:
        crc, upload = _spelt(self._crc), self.ending.result() if self.ending else None
        return Piece(self._name, self._partition, self.rows, self._size, crc, self.buckets, upload)
