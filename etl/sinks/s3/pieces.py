"""Pieces on S3: uploads to their final names, which stay open until the commit."""

import io
import itertools
import posixpath
import secrets
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import BinaryIO, Self, cast

import pyarrow as pa

from etl import attempt
from etl.sinks.files.parts import Piece, PieceWriter, Tally
from etl.sinks.s3.run_store import RunStore
from etl.storage.s3.client import side_by_side
from etl.storage.s3.names import marked
from etl.storage.s3.upload import PART_BYTES, OpenUpload, Senders, Upload

RUN_METADATA = "etl-run"
"""In a single file's metadata: the run that wrote it."""

_FETCHES_AT_ONCE = 16
_FETCHED_BYTES = 1 << 20

_serial = itertools.count()
_closers = Senders()


@dataclass(frozen=True, kw_only=True)
class S3PieceWriter(PieceWriter):
    """Writes the parts of the output `path`, and into `folder` what may have to be read back.

    A part's name is fixed when its upload starts, so it cannot be numbered among the others. It has
    the `stem` of all this run's parts, the mark of the `run`, its place, and then random digits.

    Attributes
    ----------
    is_single_file
        Whether `path` is the one file that the run writes.
    is_trial
        Whether everything is scratch, as nothing will be published.
    stage
        What comes before the number of a task, in the place of its pieces.
    place
        Takes the place of both, for pieces that are made from another.
    """

    store: RunStore
    path: str
    run: str
    stem: str
    is_single_file: bool = False
    is_trial: bool = False
    stage: int = 0
    place: str | None = None

    reads_at_once = 8

    def name_in_output(self, folder: str, name: str) -> str:
        start = posixpath.join(folder, self.stem)
        return marked(self.store, self.path, self.run, start, f"-{name}", self.format.suffix)

    def in_place_of(self, name: str) -> Self:
        return replace(self, place=name)

    def join_each(
        self, schema: pa.Schema, groups: Sequence[Sequence[Piece]], *, joined: bool
    ) -> list[Piece]:
        def join(group: Sequence[Piece]) -> list[Piece]:
            return PieceWriter.join_each(self, schema, [group], joined=joined)

        with ThreadPoolExecutor(self.reads_at_once) as pool:
            return [piece for each in pool.map(join, groups) for piece in each]

    def _open_each(self, pieces: Sequence[Piece]) -> Generator[BinaryIO, None, None]:
        """Fetch the small ones side by side, as each costs a round trip."""

        def fetch(piece: Piece) -> bytes | None:
            is_small = piece.bytes < _FETCHED_BYTES
            return self.store.read(f"{self.folder}/{piece.name}") if is_small else None

        for at in range(0, len(pieces), _FETCHES_AT_ONCE):
            some = pieces[at : at + _FETCHES_AT_ONCE]
            for piece, content in zip(some, side_by_side(fetch, some), strict=True):
                yield from super()._open_each([piece]) if content is None else [io.BytesIO(content)]

    @contextmanager
    def _create(self, partition: str) -> Iterator[Tally]:
        with (self._create_scratch if self.is_trial else self._create_part)(partition) as tally:
            yield tally

    def _create_part(self, partition: str) -> AbstractContextManager[Tally]:
        name = self._new_name()
        if self.is_single_file:
            stream = Upload(self.store, self.path, {RUN_METADATA: self.run})
        else:
            stream = Upload(self.store, f"{self.path}/{self.name_in_output(partition, name)}")

        def end() -> OpenUpload | None:
            # It may yet be joined to others. If not, a put and a copy cost less than an upload.
            if self.partition_by and stream.tell() < PART_BYTES:
                self.store.put_small_part(f"{self.folder}/{name}", stream.take())
                return None
            return stream.leave_open()

        return _tallied(stream, name, partition, end)

    def _create_scratch(self, partition: str) -> AbstractContextManager[Tally]:
        name = self._new_name()
        stream = self.store.create(f"{self.folder}/{name}")
        return _tallied(stream, name, partition, stream.close)

    def _new_name(self) -> str:
        """A task's pieces sort as it made them. No two tries of it can choose the same name."""
        place = self.place or f"{self.stage}{attempt.current().task_number:06d}"
        return f"{place}-{next(_serial):08x}{secrets.token_hex(5)}"


@contextmanager
def _tallied(
    stream: Upload | BinaryIO, name: str, partition: str, end: Callable[[], OpenUpload | None]
) -> Iterator[Tally]:
    """End the stream in the background, so that a task's many files do not wait in turn."""
    try:
        yield (tally := Tally(cast(BinaryIO, stream), name, partition))
        tally.ending = _closers.submit(end)
    except BaseException:
        stream.close()  # While an exception passes, this drops an upload.
        raise
