"""A table or query as a `Source`."""

import hashlib
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from etl import attempt
from etl.errors import EtlError
from etl.plan import Plan
from etl.source import Source, to_record
from etl.sql import planning, predicates, values
from etl.sql.dialect import Dialect
from etl.sql.layout import Layout, Request, look_up
from etl.sql.model import Page, Paging, Select
from etl.sql.outline import with_outlines
from etl.sql.scan import Scan
from etl.sql.spare import Spare
from etl.storage import resolve

T = TypeVar("T")

DEFAULT_CONNECTIONS = 5

SNAPSHOT = "snapshot"
KEY_RANGES = "key ranges"
NO_PROMISE = "none"


@dataclass(frozen=True, eq=False, repr=False)
class SqlSource(Source[Page]):
    """Reads a table or query in pages. Nothing connects until the schema or a plan is needed."""

    dialect: Dialect
    request: Request
    paging: Paging = field(default_factory=Paging)
    max_connections: int = DEFAULT_CONNECTIONS
    fetch_size: int | None = None
    null_invalid: bool = False
    # The rest is set by the methods that return a changed copy.
    known: Layout | None = None
    snapshot: str | None = None
    holder: Scan | None = None
    spare: Spare | None = None
    promise: str | None = None

    def __getstate__(self) -> dict[str, Any]:
        # Connections stay with the client.
        return {**self.__dict__, "holder": None, "spare": None}

    def __repr__(self) -> str:
        return f"SqlSource({self.describe()})"

    @property
    def name(self) -> str:
        return "sql"

    def describe(self) -> str:
        return f"{self.request.label} in {self.dialect.address}"

    @cached_property
    def layout(self) -> Layout:
        """What the catalogue says of the request. It travels with the source into tasks."""
        if self.known:
            return self.known
        with self.dialect.connect() as connection:
            return look_up(self.dialect, connection, self.request)

    @property
    def schema(self) -> pa.Schema:
        return self.layout.schema

    def _copy(self, **changes: Any) -> "SqlSource":
        return replace(self, **{"known": self.layout, **changes})

    def push_down(
        self, columns: Sequence[str] | None, predicate: pc.Expression | None
    ) -> "SqlSource":
        layout = self.layout
        if predicate is not None and (sql := predicates.to_sql(self.dialect, layout, predicate)):
            layout = replace(layout, where=(*layout.where, f"({sql})"))
        return self._copy(known=layout.select(columns) if columns else layout)

    def inputs(self) -> Sequence[tuple[str, str]]:
        return [store.identify(path) for store, path in map(resolve, self.dialect.files())]

    def probe(self) -> None:
        self.dialect.probe()

    def identity(self) -> Any:
        layout = self.layout
        # A filter may hold anything, so a saved plan keeps only its digest.
        text = repr((layout.relation.sql, layout.where)).encode()
        return {
            "database": repr(self.dialect.address),
            "rows": hashlib.sha256(text).hexdigest(),
            "columns": [f"{each.name}: {each.type}" for each in layout.schema],
            "paging": to_record(self.paging),
            "null_invalid": self.null_invalid,
        }

    # Snapshots

    @contextmanager
    def session(self) -> Iterator["SqlSource"]:
        source = self._copy()
        if self.snapshot or not self.dialect.snapshots:
            yield source
        elif self.max_connections == 1:
            # No connection is left to hold a snapshot, but a single statement has its own.
            whole = not self.paging.sized or self.paging.splits == 1
            yield replace(source, paging=Paging(splits=1), promise=SNAPSHOT) if whole else source
        else:
            with hold_snapshot(self.dialect) as (connection, snapshot):
                if not (connection and snapshot):
                    yield source
                    return
                with closing(Spare(self.dialect, snapshot)) as spare:
                    yield replace(source.within(connection, snapshot), spare=spare)

    def within(self, connection: sa.Connection, snapshot: str) -> "SqlSource":
        """Return this source as it reads in a snapshot that `connection` holds."""
        with self.dialect.errors():
            layout = self.known or look_up(self.dialect, connection, self.request)
            scan = self._scan(connection, layout, in_snapshot=True)
            self.dialect.hold(connection, layout.relation)
        return replace(self, known=layout, snapshot=snapshot, holder=scan)

    @property
    def max_tasks(self) -> int:
        return self.max_connections - bool(self.snapshot)

    @property
    def consistency(self) -> str:
        if promise := self.layout.relation.consistency or self.promise:
            return promise
        if self.snapshot:
            return SNAPSHOT
        return NO_PROMISE if self.paging.method == "offset" else KEY_RANGES

    # Planning and reading

    def _scan(self, connection: sa.Connection, layout: Layout, in_snapshot: bool) -> Scan:
        relation, where, columns = layout.relation, layout.where, layout.columns
        return Scan(self.dialect, connection, relation, where, columns, in_snapshot)

    def connect(self) -> AbstractContextManager[sa.Connection]:
        """Hold a connection that sees what the job sees."""
        return self.spare.connect() if self.spare else self.dialect.connect(self.snapshot)

    def plan(self) -> Plan[Page]:
        return with_outlines(self._plan(), self.dialect, self.request, self.layout)

    def _plan(self) -> Plan[Page]:
        layout = self.layout
        if self.holder:
            with self.dialect.errors():
                return _cancellable(self.holder, partial(planning.plan, paging=self.paging))
        with self.dialect.connect() as connection:
            scan = self._scan(connection, layout, in_snapshot=False)
            return _cancellable(scan, partial(planning.plan, paging=self.paging))

    def read(self, split: Page) -> Iterator[pa.RecordBatch]:
        layout = self.layout
        rows = planning.narrow(Select(layout.relation.sql, where=layout.where), split)
        count = 0
        with (
            self.connect() as connection,
            attempt.interruptible(partial(self.dialect.cancel, connection)),
            closing(
                self.dialect.read(connection, rows, layout.columns, self.fetch_size)
            ) as batches,
        ):
            for arrays in batches:
                converted = [
                    values.convert(array, column.type, each, self.request.label, self.null_invalid)
                    for array, column, each in zip(
                        arrays, layout.columns, layout.schema, strict=True
                    )
                ]
                count += len(converted[0])
                yield pa.RecordBatch.from_arrays(converted, schema=layout.schema)
        attempt.report(count)

    def check(self, splits: Sequence[Page], findings: Sequence[Any]) -> None:
        # Nothing can fall between pages when there is only one.
        if not (self.holder and self.holder.countable) or self.promise or len(splits) == 1:
            return
        with self.dialect.errors():
            expected = _cancellable(self.holder, lambda scan: scan.total)
        if sum(findings) != expected:
            raise EtlError(
                f"{self.describe()} holds {expected:,} rows in the job's snapshot, but its pages "
                f"gave {sum(findings):,}. Nothing was published. A damaged index, or a filter "
                "whose result changes from call to call, can cause this."
            )

    def resume(
        self, saved: Sequence[Any], done: Sequence[bool]
    ) -> tuple["SqlSource", Sequence[Page]]:
        pages = [Page(**{**record, "order": tuple(record["order"])}) for record in saved]
        if not any(done):
            return self, self.plan()
        if not all(done) and any(page.kind in ("address", "offset") for page in pages):
            raise EtlError(
                f"Cannot resume {self.describe()}: its pages are ranges of "
                f"{'offsets' if pages[0].kind == 'offset' else 'physical row addresses'}, which "
                "may hold other rows now. Run without resume=True to start again. A job with "
                "key ranges (a primary key, or split_by) can be resumed."
            )
        # The finished pages saw an earlier state of the table than the others will.
        promise = KEY_RANGES if pages[0].kind in ("key", "whole") else NO_PROMISE
        return self._copy(promise=promise), pages


def _cancellable(scan: Scan, ask: Callable[[Scan], T]) -> T:
    """Wait for long statements in a way that Ctrl-C can end, which a driver's own wait is not."""
    answer: Future[T] = Future()  # Made first, as Ctrl-C may come while the thread starts.

    def work() -> None:
        if answer.set_running_or_notify_cancel():
            try:
                answer.set_result(ask(scan))
            except BaseException as error:
                answer.set_exception(error)

    try:
        threading.Thread(target=work, name="etl-plan").start()
        return answer.result()
    finally:
        while not (answer.cancel() or answer.done()):
            with suppress(Exception):
                scan.dialect.cancel(scan.connection)
            wait([answer], timeout=0.1)


@contextmanager
def hold_snapshot(dialect: Dialect) -> Iterator[tuple[sa.Connection | None, str | None]]:
    """Yield a connection and the snapshot that it holds, or neither if the server has none.

    Unlike `Dialect.connect`, this lets the exceptions of the block pass unchanged.
    """
    connection = dialect.open()
    try:
        with dialect.errors():
            snapshot = dialect.export_snapshot(connection)
        if snapshot:
            yield connection, snapshot
    finally:
        dialect.close(connection)
    if not snapshot:
        yield None, None
