"""An Iceberg table as a `Sink`."""

import functools
import posixpath
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import pyarrow as pa
from pyiceberg.catalog import Catalog

from etl.counters import BYTES_WRITTEN
from etl.errors import EtlError
from etl.iceberg.io import Storage
from etl.iceberg.types import storable
from etl.incremental import Destination, Incremental
from etl.log import logger
from etl.ops.merge import DELETED
from etl.result import Result
from etl.sink import Sink
from etl.sinks.files import merge
from etl.sinks.files.backfill import Backfilled
from etl.sinks.files.scratch import all_rejected, check_visible, creator, join_rejects
from etl.sinks.iceberg.base import IcebergBase
from etl.sinks.iceberg.change import Change
from etl.sinks.iceberg.commit import Commit
from etl.sinks.iceberg.data_files import DataFormat, DataWriter
from etl.sinks.iceberg.layout import IcebergFitting
from etl.sinks.iceberg.names import warn_of_flag
from etl.sinks.iceberg.new_table import staged_table, trial_location
from etl.sinks.iceberg.places import Folder, Places
from etl.sinks.iceberg.preparation import IcebergPreparation
from etl.sinks.iceberg.staging import REJECTED, Staging, TrialStaging
from etl.sinks.iceberg.target import IcebergTarget
from etl.sinks.iceberg.tasks import BackfilledPartitions, TaskWriter, Written
from etl.sinks.state import State
from etl.storage.base import WritableStore
from etl.write_job import WriteJob


class IcebergSink(Sink[Written]):
    """One write of a table."""

    _tasks: TaskWriter

    def __init__(self, target: IcebergTarget) -> None:
        self._target = target

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker needs neither the catalog, with its secrets, nor PyIceberg."""
        return TaskWriter, tuple(vars(self._tasks).values())

    def describe(self) -> str:
        return f"{self._target.name} in {self._target.address.label}"

    @contextmanager
    def around_write(self, job: WriteJob) -> Iterator[Result | None]:
        """Look at the table before any source is read, so that no later commit goes unnoticed."""
        target = self._target
        self._job, self._loads = job, list[Incremental[Any]]()
        self._staging: Staging | TrialStaging | None = None
        with ExitStack() as self._stack:
            self._catalog: Catalog | None = self._stack.enter_context(target.address.open())
            self._seen = seen = target.look(self._catalog)
            self._table = seen.table if seen else None
            self._layout = target.layout(seen)
            self._base = (
                IcebergBase.of(seen, target.allow_replaced) if seen and target.keeps_rows else None
            )
            try:
                yield None
            finally:
                self.abort()

    @property
    def _folder(self) -> Folder:
        """The job's folder. For a new table the catalog and the namespace are made first."""
        if self._staging is None:
            self._staging = self._trial_staging() if self._target.trial else self._real_staging()
            self._staging.open()
        return self._staging.folder

    def _real_staging(self) -> Staging:
        if self._table is None:
            self._catalog = self._stack.enter_context(self._target.address.open(create=True))
            assert self._catalog is not None
            self._table = staged_table(self._catalog, self._target)
        return Staging(self._table, is_new=not self._seen)

    def _trial_staging(self) -> TrialStaging:
        if self._seen:
            return TrialStaging(Places.of(self._seen.table).data)
        storage = Storage.of((self._catalog or self._target.address).properties)
        return TrialStaging(Folder.at(storage, trial_location(self._catalog, self._target)))

    def as_destination(self, job: WriteJob, check: Callable[[Destination], object]) -> Destination:
        target, base = self._target, self._base
        self._loads = [each for each in job.sources if isinstance(each, Incremental)]
        state = base.memory.state if base else State()
        doubt = base and target.mode == "append" and not target.allow_replaced and base.memory.doubt
        if base and doubt and not base.memory.is_empty:
            raise EtlError(
                f"Cannot go on loading {target.name}: {doubt}. An append could miss or repeat "
                'rows. Run the load once with mode="overwrite", or with mode="merge" and key=, '
                "to bring all rows. If they are meant to be gone, run it once with "
                "allow_replaced=True."
            )
        # A mirror undoes others' changes, and so reads all rows after any. Other merges go on.
        goes_on = target.deletes == "keep"
        folder = self._folder
        return Destination(
            url=target.name,
            mode=target.mode,
            merge=target.merge,
            has_rows=bool(base and base.has_rows and not doubt),
            bookmarks=state.bookmarks,
            last_sources=(),
            last_merge=base.memory.kept_by if base and goes_on else state.merge,
            open=state.open,
            create=creator(folder.store, folder.path),
            is_read_by=target.is_read_by,
        )

    def begin(self, job: WriteJob) -> None:
        target, base, layout = self._target, self._base, self._layout
        fitting = IcebergFitting.for_job(target, base, layout, job.schema is None)
        if job.schema is not None:  # These raise before anything is made.
            target.format.check(storable(job.schema))
            layout.spec(fitting.schema_for(job.schema))
        if target.key:
            merge.check(target, job.schema)
        store, path = self._folder.store, self._folder.path
        if isinstance(store, WritableStore):
            job.check_workers(
                functools.partial(check_visible, store, path, posixpath.dirname(path))
            )
        job.save_rejects(creator(store, path))

        properties = {**(self._table.properties if self._table else {}), **target.properties}
        terms = layout.terms or tuple(field.term for field in layout.kept_spec)
        writer = DataWriter(DataFormat.of(layout, properties), store, path, terms)
        stage = job.last_stage()
        self._preparation = IcebergPreparation(job, target, base, writer, *stage, fitting)
        write, loads = self._preparation.task_writer(), self._loads
        found = Backfilled.find(job, target, base, loads) if base and loads else None
        backfilled = found and BackfilledPartitions.of(found, fitting, layout.kept_spec)
        self._tasks = TaskWriter(target.name, write, fitting, backfilled, bool(loads))

    def write(self, batches: Iterator[pa.Table]) -> Written:
        return self._tasks.write(batches)

    def before_commit(self, receipts: list[Written]) -> Result:
        job, target, folder = self._job, self._target, self._folder
        if target.mode == "overwrite" and (rejects := job.rejects(of_whole_source=True)):
            raise all_rejected(target.name, folder.store, (folder / rejects[0]).path)
        self._change = None
        if self._tasks.fitting.guessing and not (job.result().rows or self._seen):
            logger.warning("%s was not made: no row has shown its columns yet.", target.name)
            return job.result()
        staged = self._preparation.finish({}, [piece for each in receipts for piece in each.pieces])
        staged = replace(staged, pieces=[piece for piece in staged.pieces if piece.rows])
        had_flag = self._seen and DELETED in self._seen.numbered.names
        if self._layout.flag == DELETED and DELETED in staged.schema.names and not had_flag:
            warn_of_flag(target.name)
        samples = [sample for each in receipts for sample in each.samples]
        self._change = Change(target, self._seen, self._layout, staged, folder, samples)
        size = staged.summary.counters[BYTES_WRITTEN] = sum(each.bytes for each in staged.pieces)
        rejected = folder / REJECTED
        if rejects := job.rejects():
            join_rejects(folder.store, folder.path, rejects, rejected.path)
        self._result = replace(
            staged.summary,
            rows=staged.rows,
            bytes=size,
            files=[(folder / piece.name).url for piece in staged.pieces],
            rejected=rejected.url if rejects else None,
        )
        return self._result

    def commit(self, receipts: list[Written]) -> Result | None:
        if self._change is None:
            return None
        staging, self._staging = self._staging, None  # Only the commit knows which files may go.
        assert isinstance(staging, Staging), "a trial is abandoned before its commit"
        assert self._catalog is not None
        return replace(self._result, snapshot_id=Commit(self._catalog, staging, self._change).run())

    def abort(self) -> None:
        staging, self._staging = self._staging, None
        if staging:
            staging.close()
