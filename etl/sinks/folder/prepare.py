"""From a job's rows to the pieces that can be published, by way of any merge or rewrite."""

import functools
import posixpath
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from etl.counters import MAP_INPUT_RECORDS
from etl.sinks.folder import assemble, merge
from etl.sinks.folder.existing import Base
from etl.sinks.folder.merge_inputs import stage_new_rows
from etl.sinks.folder.partitioning import file_schema
from etl.sinks.folder.parts import Piece, PieceWriter
from etl.sinks.folder.staged import Staged
from etl.sinks.folder.target import Target
from etl.write_job import WriteJob

WritePieces = Callable[[Iterator[pa.Table]], list[Piece]]


def check_schema(target: Target, schema: pa.Schema | None) -> None:
    """Raise for what can be seen to be wrong before any row is read."""
    if schema is not None:
        target.format.check(file_schema(schema, target.partition_by))
    if target.key:
        merge.check(target, schema)


@dataclass(frozen=True)
class Preparation:
    """The work of one write in its staging folder. The job has so many `tasks` that write."""

    job: WriteJob
    target: Target
    base: Base | None
    writer: PieceWriter
    tasks: int
    reduces: bool

    @property
    def _joined(self) -> bool:
        target = self.target
        return target.joined and (self.tasks > 1 or not target.single_file) and not target.key

    def task_writer(self) -> WritePieces:
        """Return what each task does with its rows."""
        writer, key = self.writer, self.target.key
        write: WritePieces = functools.partial(writer.write, joined=self._joined)
        if key:
            write = functools.partial(stage_new_rows, writer.store, writer.folder, key)
        if self.base:
            shape = replace(self.base, files=(), record=None)  # Tasks need no more of it.
            write = functools.partial(_fitted, shape, write)
        return write

    def finish(self, header: dict[str, Any], pieces: list[Piece]) -> Staged:
        """Do all that remains between the tasks and the commit."""
        job, base, target, summary = self.job, self.base, self.target, self.job.result()
        schema = job.schema if base is None or base.schema is None else base.schema
        if not target.key:
            parts = (target.parts or 1) if self._joined else None
            pieces = assemble.finish(job, self.writer, pieces, parts, schema)
        if base and job.watermarks and not target.key and not summary.counters[MAP_INPUT_RECORDS]:
            pieces = []  # No row was read, though a groupby without keys makes a row of nothing.
        letter = "r" if self.reduces else "m"
        staged = Staged(job, header, base, schema, pieces, letter, summary, job.watermarks)
        # An empty output's schema may be a function's guess, so the first rows replace its parts.
        guessed = base and base.schema is None and base.record and not base.has_rows
        if base and guessed and any(piece.rows for piece in pieces):
            staged = replace(staged, removed=base.paths)
        elif base and target.mode not in ("append", "merge"):
            folders = {piece.folder for piece in pieces}
            replaced = (path for path in base.paths if posixpath.dirname(path) in folders)
            staged = replace(staged, removed=frozenset(replaced))
        return merge.merge(staged, target, self.writer) if target.key else staged


def _fitted(base: Base, write: WritePieces, tables: Iterator[pa.Table]) -> list[Piece]:
    return write(map(base.fit, tables))
