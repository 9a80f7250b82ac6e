"""What a write to a folder and a write to S3 have in common: all but the staging and the commit."""

import functools
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, BinaryIO, Generic, TypeVar

import pyarrow as pa

from etl.errors import EtlError, TooManyDeletesError, UsageError
from etl.incremental import Destination, Incremental
from etl.result import Result
from etl.sink import Sink
from etl.sinks.files.backfill import Backfilled
from etl.sinks.files.base import Base
from etl.sinks.files.parts import Piece, PieceWriter
from etl.sinks.files.prepare import Preparation
from etl.sinks.files.scratch import all_rejected
from etl.sinks.files.staged import Staged
from etl.sinks.folder import guards
from etl.sinks.folder.rebase import rebased
from etl.sinks.folder.target import PathTarget
from etl.sinks.folder.undo import folders_of
from etl.source import Source
from etl.storage.base import Store
from etl.storage.manifest import BOOKMARKS
from etl.write_job import CreateFile, WriteJob

T = TypeVar("T", bound=PathTarget)


class PathSink(Sink[list[Piece]], Generic[T]):
    """One write of a folder of parts, or of a single file."""

    _job: WriteJob
    _header: dict[str, Any]
    _loads: list[Incremental[Any]]

    def __init__(self, target: T) -> None:
        self._target = target

    def __getstate__(self) -> dict[str, Any]:
        return {"_target": self._target, "_write": self._write, "_backfilled": self._backfilled}

    def describe(self) -> str:
        return self._target.url

    @abstractmethod
    def _look_again(self) -> guards.Found:
        """Check the target as it is now."""

    def _give_up(self) -> None:
        """Note that no later run could get further with what is staged."""

    def _for_job(self, found: guards.Found) -> guards.Found:
        is_guessing = self._job.schema is None
        return (
            replace(found, base=found.base.for_functions()) if found.base and is_guessing else found
        )

    def _destination(self, base: Base | None, store: Store, create: CreateFile) -> Destination:
        record = base.record if base else None
        return Destination(
            url=self.describe(),
            mode=self._target.mode,
            merge=self._target.merge,
            has_rows=bool(base and base.has_rows),
            bookmarks=base.bookmarks if base else (),
            last_sources=tuple(record.job["sources"]) if record else (),
            last_merge=record.merge if record else None,
            open=functools.partial(_open, store, f"{self._target.path}/{BOOKMARKS}"),
            create=create,
            is_read_by=functools.partial(_is_read_by, self._target),
        )

    def _prepare_tasks(self, base: Base | None, writer: PieceWriter) -> None:
        job, target = self._job, self._target
        self._preparation = Preparation(job, target, base, writer, *job.last_stage())
        self._write = self._preparation.task_writer()
        self._backfilled = base and Backfilled.find(job, target, base, self._loads)

    def write(self, batches: Iterator[pa.Table]) -> list[Piece]:
        return self._write(self._backfilled.checked(batches) if self._backfilled else batches)

    def before_commit(self, receipts: list[list[Piece]]) -> Result:
        target, writer = self._target, self._preparation.writer
        if target.mode == "overwrite" and (rejects := self._job.rejects(of_whole_source=True)):
            self._give_up()
            raise all_rejected(target.url, target.store, f"{writer.folder}/{rejects[0]}")
        pieces = [piece for receipt in receipts for piece in receipt]
        try:
            staged = self._preparation.finish(self._header, pieces)
        except (TooManyDeletesError, UsageError):
            self._give_up()
            raise
        except EtlError:
            self._check_not_overtaken(pieces)
            raise
        own = staged.pieces if any(piece.buckets for piece in pieces) else pieces
        partitions = frozenset(piece.folder for piece in own if piece.rows)
        self._staged = replace(staged, partitions=partitions, loads=self._loads)
        return replace(staged.summary, rows=staged.rows)

    def _check_not_overtaken(self, pieces: list[Piece]) -> None:
        """Blame a fault in rewriting the output on another job, if one has replaced its parts."""
        job, base = self._job, self._preparation.base
        if not (base and self._target.may_overlap):
            return
        folders = frozenset(piece.folder for piece in pieces)
        if any(piece.buckets for piece in pieces):  # These may hold rows of any partition.
            folders = frozenset(folders_of(base.paths))
        staged = Staged(job, self._header, base, base.schema, [], "m", job.result(), (), base.paths)
        rebased(replace(staged, partitions=folders), self._target, self._look_again())


def _open(store: Store, folder: str, name: str) -> BinaryIO:
    return store.open(f"{folder}/{name}")


def _is_read_by(target: PathTarget, source: Source[Any]) -> bool:
    return bool(guards.own_inputs(target, source))
