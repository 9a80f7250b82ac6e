"""A database table as a `Sink`."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any, TypeVar

import pyarrow as pa

from etl.counters import REJECTED_RECORDS
from etl.databases import reflection
from etl.databases.cancel import cancellable
from etl.databases.database import Database
from etl.databases.sql_text import words
from etl.databases.writer import Writer
from etl.databases.writing import writer_class, writing
from etl.errors import EtlError, UsageError
from etl.incremental import Destination
from etl.log import logger
from etl.result import Result
from etl.sink import Sink
from etl.sinks.owner import Owner
from etl.sinks.sql import presence
from etl.sinks.sql.commit import publish
from etl.sinks.sql.loading import Loader
from etl.sinks.sql.publish import Followed, Publication, replacing_key
from etl.sinks.sql.staging import Loaded, Staging
from etl.sinks.sql.state import StateTable
from etl.sinks.sql.target import Found, SqlTarget
from etl.sinks.state import Attachment, State
from etl.source import Source
from etl.sources.sql.source import SqlSource
from etl.write_job import WriteJob

T = TypeVar("T")


class SqlSink(Sink[Loaded]):
    """One write of a table."""

    _found: Found
    _followed: Followed | None
    _staging: Staging | None
    _loader: Loader
    _publication: Publication | None

    def __init__(self, target: SqlTarget) -> None:
        self._target = target

    def __getstate__(self) -> dict[str, Any]:
        return {"_target": self._target, "_loader": self._loader}

    def describe(self) -> str:
        return str(self._target)

    def _call(self, function: Callable[[Writer], T], database: Database | None = None) -> T:
        """Call a function with a new connection, whose statements Ctrl-C can stop."""
        database = database or self._target.database
        with writing(database) as writer:
            if self._staging:
                self._staging.join(writer)
            return cancellable(database, writer.connection, lambda: function(writer))

    @contextmanager
    def around_write(self, job: WriteJob) -> Iterator[Result | None]:
        target, self._job, self._followed, self._staging = self._target, job, None, None
        self._found = self._call(self._find)
        target.check(self._found)
        locks = writer_class(target.database).has_named_locks and target.max_connections > 1
        self.max_tasks = target.max_connections - locks
        with ExitStack() as self._ending:
            self._lock = (
                self._ending.enter_context(presence.present(target.database)) if locks else 0
            )
            yield None

    def _find(self, writer: Writer) -> Found:
        with writer.transaction():
            return self._target.find(writer)

    def as_destination(self, job: WriteJob, check: Callable[[Destination], object]) -> Destination:
        if self._target.mode == "update":
            raise UsageError(
                'mode="update" leaves out the rows that the table lacks, and an incremental read '
                'would never bring them again. Use mode="merge", or leave out incremental=.'
            )
        self._followed = self._followed or self._call(self._follow)
        state = self._followed.shown
        return Destination(
            url=self.describe(),
            mode=self._target.mode,
            merge=self._target.merge,
            has_rows=state.has_rows,
            bookmarks=state.bookmarks,
            last_sources=(),
            last_merge=state.merge,
            open=state.open,
            create=Attachment,
            is_read_by=_IsReadBy(self._target.database.address.identity, self._found.name),
        )

    def _follow(self, writer: Writer) -> Followed:
        """Read the state, and hold it against the table, which others may have changed."""
        target, found = self._target, self._found
        if not found.table or target.mode == "overwrite":
            return Followed(State(), State())
        with writer.transaction():
            stored = StateTable(writer, found).load(str(target))
            table = writer.qualify(found.schema, found.name)
            shown = replace(stored, has_rows=bool(writer.first("1", table)))
            if target.deletes != "keep" and stored.rows != writer.count(table):
                shown = replace(shown, merge=None)
        if stored.has_rows and not shown.has_rows and not target.allow_emptied:
            if not target.merge:
                raise EtlError(
                    f"{target} is empty, although earlier runs loaded rows into it, which this one "
                    'would not bring again. To load them all, run it once with mode="overwrite". '
                    "If the table is emptied on purpose, pass allow_emptied=True."
                )
            shown = State()
        return Followed(stored, shown)

    def begin(self, job: WriteJob) -> None:
        target, found = self._target, self._found
        owner = Owner.begin("", [])
        self._ending.callback(owner.end)
        # A new table is made where it will stay.
        schema = found.home if found.table else found.schema
        self._staging = staging = Staging(schema, presence.name_of(owner, self._lock))
        self._loader = Loader(target, found.table, staging)
        self._is_guessing = job.schema is None

        def prepare(writer: Writer) -> None:
            for each in () if target.trial else {found.home, schema}:
                presence.clear_dead(writer, each)
            try:
                with target.database.errors():
                    staging.open(writer)
            except EtlError as error:
                if "denied" in str(error):
                    error.add_note(
                        "A write needs the right to make tables: beside the target or, if that "
                        "exists, in the schema that staging_schema= names."
                    )
                raise
            if job.schema is not None:
                rows = self._loader.rows_for(writer, self._columns(job.schema))
                self._loader = replace(self._loader, known=rows)
                if found.table:
                    replacing_key(target, found.table, rows.names)

        self._call(prepare)
        job.check_workers(target.database.probe)

    def write(self, batches: Iterator[pa.Table]) -> Loaded:
        return self._loader(batches)

    def before_commit(self, receipts: list[Loaded]) -> Result | None:
        job, target, staging = self._job, self._target, self._loader.staging
        result = job.result()
        if target.mode == "overwrite" and result.counters[REJECTED_RECORDS] and not result.rows:
            raise EtlError(
                f'Will not overwrite {target}: on_error="skip" rejected every record of the input. '
                "Check the input and the reader's options."
            )
        is_guess, self._publication = self._is_guessing and not result.rows, None
        if is_guess and not self._found.table:
            logger.warning("%s was not made: no row has shown its columns yet.", target)
            return None

        def prepare(writer: Writer) -> None:
            schema = self._columns(job.schema, is_guess)
            rows = self._loader.known or self._loader.rows_for(writer, schema)
            self._publication = Publication(
                job, target, self._found, staging, rows, receipts, self._followed
            )
            self._publication.prepare(writer)

        self._call(prepare)
        return None

    def _columns(self, schema: pa.Schema, is_guess: bool = False) -> pa.Schema:
        """A function that gave no rows has only guessed its columns, so the table's own serve."""
        if is_guess and (table := self._found.table):
            names = self._target.key or [c.name for c in table.columns if not c.generated]
            known = ((name, reflection.match(name, table.names)) for name in names)
            return pa.schema((n, table.column(m).type if m else pa.null()) for n, m in known)
        if not len(schema):
            raise UsageError(f"Cannot write to {self._target}: the rows have no columns.")
        return schema

    def commit(self, receipts: list[Loaded]) -> Result:
        result = self._job.result()
        if self._publication:
            try:
                self._publish(self._publication)
            except BaseException as error:  # Ctrl-C cannot stop a COMMIT that is under way.
                if self._publication.counts is not None:
                    error.add_note(f"All the same, the rows are published in {self._target}.")
                raise
            result.counters.update(self._publication.counts)
        self._clear_up()
        return result

    def _publish(self, publication: Publication) -> None:
        self._call(lambda writer: publish(writer, [publication]))

    def abort(self) -> None:
        self._clear_up()

    def _clear_up(self) -> None:
        staging, self._staging = self._staging, None
        if staging:
            with suppress(EtlError):  # The next job clears what is left.
                self._call(staging.drop)


class _IsReadBy:
    """Tells whether a source reads the table."""

    def __init__(self, database: str, name: str) -> None:
        self._database, self._name = database, name

    def __call__(self, source: Source[Any]) -> bool:
        if not isinstance(source, SqlSource) or source.database.address.identity != self._database:
            return False
        return self._name.casefold() in words(source.layout.relation.sql.casefold())
