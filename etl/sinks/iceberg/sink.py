"""An Iceberg table as a `Sink`."""

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import pyarrow as pa
from pyiceberg.catalog import Catalog
from pyiceberg.table import Table

from etl.counters import BYTES_WRITTEN, REJECTED_RECORDS
from etl.errors import EtlError
from etl.iceberg.io import Storage
from etl.iceberg.types import storable
from etl.incremental import Destination, Incremental
from etl.log import logger
from etl.result import Result
from etl.sink import Sink
from etl.sinks.files import merge
from etl.sinks.iceberg.base import IcebergBase
from etl.sinks.iceberg.change import Change
from etl.sinks.iceberg.commit import Commit
from etl.sinks.iceberg.data_files import DataFormat, DataWriter
from etl.sinks.iceberg.layout import IcebergFitting
from etl.sinks.iceberg.new_table import staged_table, trial_location
from etl.sinks.iceberg.preparation import IcebergPreparation
from etl.sinks.iceberg.staging import Folder, Places, Staging, TrialStaging
from etl.sinks.iceberg.table import Seen
from etl.sinks.iceberg.target import IcebergTarget
from etl.sinks.iceberg.tasks import BackfilledPartitions, TaskWriter, Written, check_visible, create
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
        return self._target.name

    @contextmanager
    def around_write(self, job: WriteJob) -> Iterator[Result | None]:
        """Look at the table before any source is read, so that no later commit goes unnoticed."""
        target = self._target
        self._job, self._loads = job, list[Incremental[Any]]()
        self._staging: Staging | TrialStaging | None = None
        with ExitStack() as self._stack:
            self._catalog: Catalog | None = self._stack.enter_context(target.address.open())
            table = target.address.find_table(self._catalog, target.name)
            self._table: Table | None = table
            self._seen = seen = table and Seen(target.name, table)
            self._layout = target.layout(seen)
            self._base = (
                IcebergBase.of(seen, target.allow_replaced) if seen and target.keeps_rows else None
            )
            try:
                yield None
            finally:
                self.abort()

    def _folder(self) -> Folder:
        """Make the staging, and for a new table the catalog and the namespace, unless in a trial."""
        if self._staging is None:
            self._staging = self._trial_staging() if self._target.trial else self._real_staging()
            self._staging.open()
        return self._staging.folder

    def _real_staging(self) -> Staging:
        if self._table is None:
            self._catalog = self._stack.enter_context(self._target.address.open(create=True))
            assert self._catalog is not None
            self._table = staged_table(self._catalog, self._target)
        return Staging(Places.of(self._table), is_new=not self._seen)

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
                f"Cannot go on loading {target.name}: {doubt}. An append could miss or repeat rows. "
                'Run the load once with mode="overwrite", or with mode="merge" and key=, to bring '
                "all rows. If they are meant to be gone, run it once with allow_replaced=True."
            )
        folder = self._folder()
        return Destination(
            url=target.name,
            mode=target.mode,
            merge=target.merge,
            has_rows=bool(base and base.has_rows and not doubt),
            bookmarks=state.bookmarks,
            last_sources=(),
            last_merge=state.merge,
            open=state.open,
            create=functools.partial(create, folder.store, folder.path),
        )

    def begin(self, job: WriteJob) -> None:
        target, base, layout = self._target, self._base, self._layout
        fitting = IcebergFitting.for_job(target, base, layout, job.schema is None)
        if job.schema is not None:
            target.format.check(storable(job.schema))
            layout.spec(fitting.schema_for(job.schema))
        if target.key:
            merge.check(target, job.schema)
        folder = self._folder()
        if isinstance(folder.store, WritableStore):
            job.check_workers(
                functools.partial(check_visible, folder.store, folder.path, target.name)
            )
        format = DataFormat.of(
            layout, {**(self._table.properties if self._table else {}), **target.properties}
        )
        terms = layout.terms or tuple(field.term for field in layout.kept_spec)
        writer = DataWriter(format, folder.store, folder.path, terms)
        self._preparation = IcebergPreparation(
            job, target, base, writer, *job.last_stage(), fitting
        )
        backfilled = None
        if (
            base
            and self._loads
            and (
                found := BackfilledPartitions.find(
                    job, replace(target, partition_by=terms), base, self._loads
                )
            )
        ):
            backfilled = replace(found, fitting=fitting, spec=layout.kept_spec)
        write = self._preparation.task_writer()
        self._tasks = TaskWriter(target.name, write, fitting, backfilled, bool(self._loads))

    def write(self, batches: Iterator[pa.Table]) -> Written:
        return self._tasks.write(batches)

    def before_commit(self, receipts: list[Written]) -> Result:
        job, target, summary = self._job, self._target, self._job.result()
        if target.mode == "overwrite" and summary.counters[REJECTED_RECORDS] and not summary.rows:
            raise EtlError(
                f'Will not overwrite {target.name}: on_error="skip" rejected every record of the '
                "input. Check the input and the reader's options."
            )
        self._change = None
        if self._tasks.fitting.guessing and not (summary.rows or self._seen):
            logger.warning("%s was not made: no row has shown its columns yet.", target.name)
            return summary
        staged = self._preparation.finish({}, [piece for each in receipts for piece in each.pieces])
        staged = replace(staged, pieces=[piece for piece in staged.pieces if piece.rows])
        samples, folder = [sample for each in receipts for sample in each.samples], self._folder()
        self._change = Change(target, self._seen, self._layout, staged, folder, samples)
        size = staged.summary.counters[BYTES_WRITTEN] = sum(each.bytes for each in staged.pieces)
        files = [folder.store.url(f"{folder.path}/{piece.name}") for piece in staged.pieces]
        self._result = replace(staged.summary, rows=staged.rows, bytes=size, files=files)
        return self._result

    def commit(self, receipts: list[Written]) -> Result | None:
        assert not self._target.trial, "a trial is abandoned before its commit"
        if self._change is None:
            return None
        staging, self._staging = self._staging, None  # Only the commit knows which files may go.
        assert isinstance(staging, Staging) and self._catalog and self._table
        Commit(self._catalog, self._table, self._change, staging).run()
        return self._result

    def abort(self) -> None:
        staging, self._staging = self._staging, None
        if staging:
            staging.close()
