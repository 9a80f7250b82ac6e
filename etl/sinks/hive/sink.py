"""A Hive table as a `Sink`: tasks stage files in its folder, and the metastore commits them."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa

from etl.errors import EtlError
from etl.hive.metastore import Metastore
from etl.hive.places import Place, home_of
from etl.hive.snapshot import current_table
from etl.hive.table import Table
from etl.incremental import Destination, Incremental
from etl.result import Result
from etl.sink import Sink
from etl.sinks.files.backfill import Backfilled
from etl.sinks.files.parts import Piece, PieceWriter
from etl.sinks.files.prepare import Preparation, check_schema
from etl.sinks.files.scratch import all_rejected, check_visible, creator
from etl.sinks.hive import conflicts, guards, late, recovery, retirement
from etl.sinks.hive.base import HiveBase, find_base
from etl.sinks.hive.publish import Publication
from etl.sinks.hive.ready import Ready
from etl.sinks.hive.setup import Setup, respelt
from etl.sinks.hive.target import HiveTarget
from etl.sinks.hive.workspace import Workspace
from etl.sinks.state import State
from etl.write_job import WriteJob


class HiveSink(Sink[list[Piece]]):
    """One write of a table."""

    def __init__(self, target: HiveTarget) -> None:
        self._target, self._name = target, target.url

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("_name", "_shaping", "_write", "_backfilled")}

    def describe(self) -> str:
        return self._name

    @contextmanager
    def around_write(self, job: WriteJob) -> Iterator[Result | None]:
        target, self._job = self._target, job
        self._loads = [each for each in job.sources if isinstance(each, Incremental)]
        with Metastore(target.metastore) as self._metastore:
            if table := current_table(self._metastore, target.name, target.storage_options):
                guards.check_table(target, table)
            self._workspace = workspace = Workspace(self._home(table), trial=target.trial)
            try:
                workspace.open()
                with self._look(is_first=True) as self._found:
                    self._adopts = not self._found and guards.adopts_files(target, workspace.home)
                yield None
            finally:
                workspace.close()

    def _home(self, table: Table | None) -> Place:
        target, find = self._target, self._metastore.database_location
        if location := table.location if table else target.location:
            return home_of(location, target.storage_options)
        database = target.name.database
        folder = find(database) or f"{(find('default') or '').rstrip('/')}/{database}.db"
        return Place.of(folder, target.storage_options) / target.name.table

    @contextmanager
    def _look(self, *, is_first: bool = False) -> Iterator[HiveBase | None]:
        """Take the turn, repair what an earlier run has left, and describe the table."""
        target, workspace = self._target, self._workspace
        arguments = target.name, target.storage_options
        with self._metastore, nullcontext() if target.trial else workspace.turn():
            if not target.trial:
                recovery.recover(self._metastore, workspace, *arguments)
                workspace.clear_dead_runs()
                if is_first:
                    late.bring_in(self._metastore, workspace, target)
            if base := find_base(self._metastore, *arguments):
                guards.check_table(target, base.table)
                if base.home.below(workspace.home) != "":
                    raise conflicts.overtaken(target.name, "the table got another location")
            yield base

    def as_destination(self, job: WriteJob, check: Callable[[Destination], object]) -> Destination:
        """Read the bookmarks. The commit makes sure that no other job has moved them."""
        target, workspace = self._target, self._workspace
        if base := None if target.mode == "overwrite" else self._found:
            guards.check_state(target, base)
        return Destination(
            url=self.describe(),
            mode=target.mode,
            merge=target.merge,
            has_rows=base.has_rows if base else self._adopts and target.mode == "append",
            bookmarks=base.bookmarks if base else (),
            last_sources=(),
            last_merge=base.last_merge if base else None,
            open=(base.memory.state if base else State()).open,
            create=creator(workspace.store, workspace.folder),
            is_read_by=functools.partial(conflicts.reads, target.name),
        )

    def begin(self, job: WriteJob) -> None:
        self._setup = setup = Setup.of(self._target, self._found, job.schema)
        target, base, shaped, self._shaping = (
            setup.target,
            setup.base,
            setup.shaped(job),
            setup.shaping,
        )
        if shaped.schema is not None:
            setup.shaping.check_declared(shaped.schema)
        check_schema(target, shaped.schema)
        store, staging = self._workspace.store, self._workspace.folder
        job.check_workers(
            functools.partial(check_visible, store, staging, self._workspace.home.path)
        )
        job.save_rejects(creator(store, staging))
        writer = PieceWriter(target.format, store, staging, target.partition_by)
        self._preparation = Preparation(shaped, target, base, writer, *job.last_stage())
        self._write = self._preparation.task_writer()
        self._backfilled = base and Backfilled.find(shaped, target, base, self._loads)

    def write(self, batches: Iterator[pa.Table]) -> list[Piece]:
        shaped = map(self._shaping.apply, batches)
        return self._write(self._backfilled.checked(shaped) if self._backfilled else shaped)

    def before_commit(self, receipts: list[list[Piece]]) -> Result:
        job, setup, workspace = self._job, self._setup, self._workspace
        if self._target.mode == "overwrite" and (rejects := job.rejects(of_whole_source=True)):
            raise all_rejected(self._name, workspace.store, f"{workspace.folder}/{rejects[0]}")
        pieces = [piece for receipt in receipts for piece in receipt]
        try:
            staged = self._preparation.finish({"id": workspace.id}, pieces)
            self._ready = Ready.of(setup, staged, pieces, job.schema, workspace)
        except EtlError:  # Another job may have deleted the files that this one was reading.
            with self._look() as now:
                conflicts.check_files_remain(setup.found, now)
            raise
        if setup.found:
            with self._metastore:
                guards.check_new_columns(self._metastore, setup.found.table, self._ready.columns)
        return replace(staged.summary, rows=staged.rows)

    def commit(self, receipts: list[list[Piece]]) -> Result:
        target, metastore, workspace = self._target, self._metastore, self._workspace
        assert not target.trial, "a trial is abandoned before its commit"
        with self._look() as found:
            now = respelt(found, self._shaping.spellings)
            conflicts.check_still_fits(self._ready, now)
            result = Publication(metastore, workspace, self._ready, now).run()
            with suppress(EtlError):  # The next run tries again.
                late.bring_in(metastore, workspace, target)
                arguments = target.name, target.storage_options, target.keep_replaced
                retirement.clear(metastore, workspace, *arguments)
        return result
