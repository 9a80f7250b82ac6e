"""A Hive table as a `Sink`: tasks stage files in its folder, and the metastore commits them."""

import functools
import json
import posixpath
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from typing import Any, BinaryIO, cast

import pyarrow as pa

from etl.errors import EtlError, UsageError
from etl.hive.formats import file_format
from etl.hive.journal import Journal
from etl.hive.metastore import Metastore
from etl.hive.places import Place, home_of
from etl.hive.snapshot import current_table
from etl.hive.table import Table
from etl.hive.types import hive_type
from etl.incremental import Destination, Incremental
from etl.result import Result
from etl.sink import Sink
from etl.sinks.files.backfill import Backfilled
from etl.sinks.files.parts import Piece, PieceWriter
from etl.sinks.files.prepare import Preparation, check_schema
from etl.sinks.files.staged import Staged
from etl.sinks.folder.guards import check_visible
from etl.sinks.hive import guards, plan, recovery, retirement
from etl.sinks.hive.base import HiveBase, Memory, base_of, find_base, folder_names
from etl.sinks.hive.copies import copy_kept
from etl.sinks.hive.plan import File
from etl.sinks.hive.publish import Publication, Ready
from etl.sinks.hive.shaping import Shaping
from etl.sinks.hive.target import HiveTarget
from etl.sinks.hive.workspace import Workspace
from etl.sinks.state import State
from etl.source import Source
from etl.storage.base import WritableStore
from etl.write_job import WriteJob


class HiveSink(Sink[list[Piece]]):
    """One write of a table."""

    def __init__(self, target: HiveTarget) -> None:
        self._given = target

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("_shaping", "_write", "_backfilled")}

    def describe(self) -> str:
        return self._given.url

    @contextmanager
    def around_write(self, job: WriteJob) -> Iterator[Result | None]:
        target, self._job = self._given, job
        self._loads = [each for each in job.sources if isinstance(each, Incremental)]
        with Metastore(target.metastore) as self._metastore:
            table = current_table(self._metastore, target.name, target.storage_options)
            if table:
                guards.check_table(target, table)
            self._workspace = Workspace(self._home(table), trial=target.trial)
            try:
                self._workspace.open()
                with self._look() as self._found:
                    pass
                self._metastore.close()  # The tasks may take longer than it would stay open.
                yield None
            finally:
                self._workspace.close()

    def _home(self, table: Table | None) -> Place:
        target, find = self._given, self._metastore.database_location
        if location := table.location if table else target.location:
            return home_of(location, target.storage_options)
        database = target.name.database
        folder = find(database) or f"{(find('default') or '').rstrip('/')}/{database}.db"
        return Place.of(folder, target.storage_options) / target.name.table

    @contextmanager
    def _look(self) -> Iterator[HiveBase | None]:
        """Take the turn, repair what an earlier run has left, and describe the table."""
        target, workspace = self._given, self._workspace
        arguments = target.name, target.storage_options
        with nullcontext() if target.trial else workspace.turn():
            if not target.trial:
                recovery.recover(self._metastore, workspace, *arguments)
                workspace.clear_dead_runs()
            if base := find_base(self._metastore, *arguments):
                guards.check_table(target, base.table)
            yield base

    def as_destination(self, job: WriteJob, check: Callable[[Destination], object]) -> Destination:
        """Read the bookmarks. The commit makes sure that no other job has moved them."""
        target = self._given
        base = None if target.mode == "overwrite" else self._found
        if base:
            guards.check_state(target, base)
        is_adopting = target.mode == "append" and not self._found
        has_rows = base.has_rows if base else is_adopting and self._has_stray_files()
        return Destination(
            url=self.describe(),
            mode=target.mode,
            merge=target.merge,
            has_rows=has_rows,
            bookmarks=base.bookmarks if base else (),
            last_sources=(),
            last_merge=base.last_merge if base else None,
            open=(base.memory.state if base else State()).open,
            create=functools.partial(_create, self._workspace.store, self._workspace.folder),
            is_read_by=functools.partial(_is_read_by, f"hive {target.name}"),
        )

    def _has_stray_files(self) -> bool:
        home = self._workspace.home
        files = {each.path[len(home.path) + 1 :] for each in home.data_files()}
        return bool(files - retirement.retired_files(home))

    def begin(self, job: WriteJob) -> None:
        self._settle(job)
        target, base, workspace = self._target, self._base, self._workspace
        self._shaped_job = shaped = cast(WriteJob, _ShapedJob(job, self._shaping))
        if job.schema is not None:
            self._shaping.check_declared(self._shaping.schema(job.schema))
        check_schema(target, shaped.schema)
        store, staging = workspace.store, workspace.folder
        job.check_workers(functools.partial(check_visible, store, staging, workspace.home.path))
        job.save_rejects(functools.partial(_create, store, staging))
        writer = PieceWriter(target.format, store, staging, target.partition_by)
        self._preparation = Preparation(shaped, target, base, writer, *job.last_stage())
        self._write = self._preparation.task_writer()
        self._backfilled = base and Backfilled.find(shaped, target, base, self._loads)

    def _settle(self, job: WriteJob) -> None:
        """Work out the write from the arguments, the table and the rows' columns."""
        given, found = self._given, self._found
        table = found and found.table
        names = [*(job.schema.names if job.schema else ()), *given.partition_by, *given.key]
        if job.schema is not None:  # The rows' own spelling wins over that in an argument.
            names += job.schema.names
        keys = list(table.keys) if table else guards.given_keys(given)
        known = [*(table.columns if table else ()), *keys]
        spellings = {name.lower(): name for name in [*known, *names]}
        if given.mode == "overwrite_partitions" and not keys:
            raise UsageError(
                'mode="overwrite_partitions" needs a partitioned table, or partition_by= for a new '
                'one. To replace all rows, pass mode="overwrite".'
            )
        self._layout = given.layout_over(table.layout if table else None)
        self._target = target = replace(
            given,
            format=file_format(self._layout, given.compression),
            mode="overwrite_partitions"
            if given.mode == "overwrite" and given.partition
            else given.mode,
            partition_by=tuple(spellings[name] for name in keys),
            key=tuple(spellings[name.lower()] for name in given.key),
        )
        self._spellings = spellings
        self._then = base = found and self._respelt(found)
        existing = dict(table.keys) if table else {}
        if base and guards.redefines(given, base.table):
            base = None
        elif base:
            existing = {**base.table.columns, **existing}
            base = replace(base, guessing=job.schema is None)
            base = replace(base, files=(), memory=Memory()) if given.replaces_all else base
        self._base = base
        self._shaping = Shaping(
            table=target.url,
            existing=existing,
            declared=target.column_types,
            spellings=spellings,
            constants=target.partition,
            partition_by=target.partition_by,
            key=target.key,
            widens=target.schema_change == "evolve",
        )

    def _respelt(self, base: HiveBase) -> HiveBase:
        if all(name == spelt for name, spelt in self._spellings.items()):
            return base
        return base_of(base.snapshot, base.home, base.memory, self._spellings)

    def write(self, batches: Iterator[pa.Table]) -> list[Piece]:
        shaped = map(self._shaping.apply, batches)
        return self._write(self._backfilled.checked(shaped) if self._backfilled else shaped)

    def before_commit(self, receipts: list[list[Piece]]) -> Result:
        job, target, base, workspace = self._job, self._target, self._base, self._workspace
        if self._given.mode == "overwrite" and (rejects := job.rejects(of_whole_source=True)):
            raise self._all_rejected(rejects[0])
        own = [piece for receipt in receipts for piece in receipt]
        staged = self._preparation.finish({"id": workspace.id}, own)
        pieces = [piece for piece in staged.pieces if piece.rows]
        own = pieces if any(piece.buckets for piece in own) else own
        covered, emptied = self._constant_partitions()
        removed = staged.removed | {
            p for p in (base.paths if base else ()) if posixpath.dirname(p) in emptied
        }
        partitions = emptied | {piece.folder for piece in own if piece.rows}
        staged = replace(staged, removed=removed, partitions=partitions, loads=self._loads)
        switched = plan.switched_folders(pieces, removed, appends=target.mode == "append")
        files = []
        if base and not target.replaces_all:
            kept = {p for p in base.paths - removed if posixpath.dirname(p) in switched}
            joined = {p.folder for p in pieces} - switched | set(map(posixpath.dirname, kept))
            plan.check_layouts(base, joined, self._layout)
            if not target.trial:
                files = copy_kept(job, base, kept, workspace.store, workspace.folder)
        suffix = target.format.suffix
        files += [
            (p.folder, File(f"{workspace.folder}/{p.name}", suffix, p.rows, p.bytes))
            for p in pieces
        ]
        self._ready = Ready(
            target,
            staged,
            self._then,
            *self._columns(staged),
            self._layout,
            files,
            frozenset(switched),
            covered,
        )
        return replace(staged.summary, rows=staged.rows)

    def _constant_partitions(self) -> tuple[frozenset[str], frozenset[str]]:
        """Name the folder that `partition=` registers even without rows, and those it replaces."""
        target = self._target
        if not target.partition:
            return frozenset(), frozenset()
        (name,) = folder_names(self._shaping.constant_values())
        covered = frozenset([name] if len(target.partition) == len(target.partition_by) else ())
        return covered, covered if target.mode == "overwrite_partitions" else frozenset()

    def _columns(self, staged: Staged) -> tuple[dict[str, str], dict[str, str]]:
        """Return the Hive types of the files' columns, and of the partition columns."""
        assert self._job.schema is not None
        chosen = {n.lower(): kind for n, kind in self._shaping.columns(self._job.schema).items()}
        known = {**self._shaping.existing, **chosen}
        keys = {
            name.lower(): known.get(name.lower(), "string") for name in self._target.partition_by
        }
        fields = ((field.name.lower(), field.type) for field in staged.schema)
        return {n: known.get(n) or str(hive_type(t)) for n, t in fields if n not in keys}, keys

    def _all_rejected(self, name: str) -> EtlError:
        with self._workspace.store.open(f"{self._workspace.folder}/{name}") as stream:
            reason = json.loads(stream.readline())["reason"]
        return EtlError(
            f'Will not overwrite {self.describe()}: on_error="skip" rejected every record of the '
            f"input. For the first, {reason} Check the input and the reader's options."
        )

    def commit(self, receipts: list[list[Piece]]) -> Result:
        assert not self._given.trial, "a trial is abandoned before its commit"
        with self._look() as now:
            now = now and self._respelt(now)
            result = Publication(self._metastore, self._workspace, self._ready, now).run()
            with suppress(EtlError):  # The next run tries again.
                if not Journal.load(self._workspace.home):
                    retirement.clear(self._workspace, self._given.keep_replaced, self._locations)
        return result

    def _locations(self) -> set[str]:
        """List the table's locations that lie in its home."""
        metastore, name, options = self._metastore, self._given.name, self._given.storage_options
        table = Table.load(metastore, name)
        locations = [table.location] if table else []
        if table and table.keys:
            partitions = metastore.partitions(name, metastore.partition_names(name))
            locations = [each.sd.location for each in partitions]
        paths = (Place.of(each, options).below(self._workspace.home) for each in locations)
        return {path for path in paths if path is not None}


class _ShapedJob:
    """A job whose rows have the names and types of the table's columns."""

    def __init__(self, job: WriteJob, shaping: Shaping) -> None:
        self._job, self._shaping = job, shaping

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._job, name)

    @property
    def schema(self) -> pa.Schema | None:
        return None if self._job.schema is None else self._shaping.schema(self._job.schema)


def _is_read_by(description: str, source: Source[Any]) -> bool:
    return source.describe() == description


def _create(store: WritableStore, folder: str, name: str) -> BinaryIO:
    return store.create(f"{folder}/{name}")
