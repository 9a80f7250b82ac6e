"""From a job's rows to the pieces that can be published, by way of any merge or rewrite."""

import functools
import posixpath
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from etl.sinks.files import assemble, merge
from etl.sinks.files.base import Base
from etl.sinks.files.compaction import compacted_by
from etl.sinks.files.fitting import Fitting
from etl.sinks.files.merge_inputs import stage_new_rows
from etl.sinks.files.partitioning import file_schema
from etl.sinks.files.parts import Piece, PieceWriter
from etl.sinks.files.rewrite import Rewriter
from etl.sinks.files.staged import Staged
from etl.sinks.files.stored import require_readable
from etl.sinks.files.target import Target
from etl.write_job import WriteJob

WritePieces = Callable[[Iterator[pa.Table]], list[Piece]]


def check_schema(target: Target, schema: pa.Schema | None) -> None:
    """Raise for what can be seen to be wrong before any row is read."""
    if schema is not None:
        target.format.check(file_schema(schema, target.partition_by))
    if target.key:
        merge.check(target, schema)
    if target.schema_change == "evolve":
        require_readable(target.format, 'schema_change="evolve"')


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

    @functools.cached_property
    def _fitting(self) -> Fitting:
        return Fitting.of(self.target, self.base)

    def task_writer(self) -> WritePieces:
        """Return what each task does with its rows. Raise if they are known not to fit."""
        writer, key = self.writer, self.target.key
        write: WritePieces = functools.partial(writer.write, joined=self._joined)
        if key:
            write = functools.partial(stage_new_rows, writer.store, writer.folder, key)
        if self.job.schema is not None:
            self._fitting.schema_for(self.job.schema)
        return functools.partial(_fitted, self._fitting, write) if self.base or key else write

    def finish(self, header: dict[str, Any], pieces: list[Piece]) -> Staged:
        """Do all that remains between the tasks and the commit."""
        job, base, target, summary = self.job, self.base, self.target, self.job.result()
        schema = self._fitting.schema_for(job.schema, has_rows=bool(summary.rows))
        letter = "r" if self.reduces else "m"
        staged = Staged(job, header, base, schema, pieces, letter, summary, job.watermarks)
        if target.key:
            return merge.merge(staged, target, self.writer)
        parts = (target.parts or 1) if self._joined else None
        staged = replace(staged, pieces=assemble.finish(job, self.writer, pieces, parts, schema))
        return self._beside(base, staged) if base else staged

    def _beside(self, base: Base, staged: Staged) -> Staged:
        """Say which earlier parts go, and give those that stay any new schema."""
        pieces = [piece for piece in staged.pieces if piece.rows]
        if staged.watermarks and not self.job.is_busy():
            pieces = []  # No row was read, though a groupby without keys makes a row of nothing.
        replaced = set() if self.target.mode == "append" else {piece.folder for piece in pieces}
        removed = frozenset(path for path in base.paths if posixpath.dirname(path) in replaced)
        if small := compacted_by(self.job):
            removed = small.replaced_in(base)
            staged = replace(staged, merge=base.last_merge)
        elif base.differs_from(staged.schema):
            rewriter = Rewriter(self.writer, staged.schema)
            inspect = functools.partial(self.job.map, "inspect")
            parts = self.target.parts_of(inspect, base, staged.schema)
            earlier = rewriter.run(self.job, [[p] for p in parts if p.entry.path not in removed])
            staged = replace(staged, rows_kept=sum(piece.rows for piece in earlier))
            pieces, removed = rewriter.at_least_one(earlier + pieces), base.paths
        elif pieces and base.schema is None and base.record and not base.has_rows:
            removed = base.paths  # An empty output's schema may be a function's guess.
        return replace(staged, pieces=pieces, removed=removed)


def _fitted(fitting: Fitting, write: WritePieces, tables: Iterator[pa.Table]) -> list[Piece]:
    return write(map(fitting.fit, tables))
