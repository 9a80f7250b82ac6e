"""A table or query as a `Source`."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from etl import attempt
from etl.cached import cached_property
from etl.databases import values
from etl.databases.cancel import cancellable
from etl.databases.database import Database
from etl.databases.model import Column, Page, Paging, Select
from etl.databases.pool import ConnectionPool
from etl.databases.transport import Reading
from etl.errors import CannotResumeError, EtlError, TransientError
from etl.pacing import RateLimit
from etl.plan import Plan
from etl.source import Source, to_record
from etl.sources.sql import planning, predicates, tally, throttle
from etl.sources.sql.layout import Layout, Request, look_up
from etl.sources.sql.scan import Scan
from etl.storage import resolve

T = TypeVar("T")

DEFAULT_CONNECTIONS = 5
_TRIES_TO_HOLD = 3

SNAPSHOT = "snapshot"
KEY_RANGES = "key ranges"
NO_PROMISE = "none"


@dataclass(frozen=True, eq=False, repr=False)
class SqlSource(Source[Page]):
    """Reads a table or query in pages. Nothing connects until the schema or a plan is needed."""

    database: Database
    request: Request
    paging: Paging = field(default_factory=Paging)
    max_connections: int = DEFAULT_CONNECTIONS
    fetch_size: int | None = None
    null_invalid: bool = False
    limits: tuple[RateLimit, ...] = ()
    # The rest is set by the methods that return a changed copy.
    looked_up: Layout | None = None
    snapshot: str | None = None
    holder: Scan | None = None
    """The connection that holds the snapshot or, if `locked`, the table's lock."""
    pool: ConnectionPool | None = None
    in_session: bool = False
    locked: bool = False
    fixed_consistency: str | None = None

    def __getstate__(self) -> dict[str, Any]:
        # Connections stay with the client.
        return {**self.__dict__, "holder": None, "pool": None}

    def __repr__(self) -> str:
        return f"SqlSource({self.describe()})"

    @property
    def name(self) -> str:
        return "sql"

    def describe(self) -> str:
        return f"{self.request.label} in {self.database.address}"

    @cached_property
    def layout(self) -> Layout:
        """What the catalogue says of the request. It travels with the source into tasks."""
        if self.looked_up:
            return self.looked_up
        with self.database.connect() as connection:
            return self._look_up(connection)

    def as_looked_up(self) -> "SqlSource":
        """Return a source that keeps its present layout, as its snapshot shows that."""
        with self.database.connect(self.snapshot) as connection:
            return replace(self, looked_up=self._look_up(connection))

    def _look_up(self, connection: sa.Connection) -> Layout:
        ask = partial(look_up, self.database.catalogue(connection), self.request)
        return cancellable(self.database, connection, ask)

    def refreshed(self) -> "SqlSource":
        # The source itself forgets, so that whoever asks it next sees what the latest job saw.
        vars(self).pop("layout", None)
        return self

    @property
    def schema(self) -> pa.Schema:
        return self.layout.schema

    def _copy(self, **changes: Any) -> "SqlSource":
        return replace(self, **{"looked_up": self.layout, **changes})

    def push_down(
        self, columns: Sequence[str] | None, predicate: pc.Expression | None
    ) -> "SqlSource":
        layout, sql = self.layout, self.database.sql
        if predicate is not None and (
            condition := predicates.to_sql(sql, layout, predicate, self.null_invalid)
        ):
            layout = replace(layout, where=(*layout.where, f"({condition})"))
        return self._copy(looked_up=layout.select(columns) if columns else layout)

    def describe_filter(self, predicate: pc.Expression) -> str | None:
        condition = predicates.to_sql(self.database.sql, self.layout, predicate, self.null_invalid)
        return condition and f"where {condition}"

    def narrowed(self, *conditions: str) -> "SqlSource":
        """Return the source of the rows that also meet some conditions."""
        where = (*self.layout.where, *conditions)
        holder = self.holder and replace(self.holder, where=where)
        return replace(self, looked_up=replace(self.layout, where=where), holder=holder)

    def inputs(self) -> Sequence[tuple[str, str]]:
        return [
            store.identify(path) for store, path in map(resolve, self.database.transport.files())
        ]

    def probe(self) -> None:
        self.database.probe()

    def identity(self) -> Any:
        layout = self.layout
        # A filter may hold anything, so a saved plan keeps only its digest.
        text = repr((layout.relation.sql, layout.where)).encode()
        address = self.database.address
        # The URL's settings can choose another server or schema.
        settings = address.identity.partition(";")[2]
        return {
            "database": f"{address!r};{settings}" if settings else repr(address),
            "rows": hashlib.sha256(text).hexdigest(),
            "columns": [f"{each.name}: {each.type}" for each in layout.schema],
            "paging": to_record(self.paging),
            "null_invalid": self.null_invalid,
        }

    # Snapshots and locks

    @contextmanager
    def session(self) -> Iterator["SqlSource"]:
        with ExitStack() as stack:
            yield self._for_job(stack)

    def _for_job(self, stack: ExitStack) -> "SqlSource":
        """Return this source as a job reads it, until `stack` closes."""
        if self.snapshot and not self.in_session:
            return self._in_shared_snapshot(stack)
        source, flavour = self._copy(in_session=True), self.database.flavour
        if self.snapshot or not (flavour.snapshots or flavour.locks):
            return source
        if self.max_connections == 1:
            # No connection is left to hold the table, but a single statement holds it itself.
            # Pages in this process can take turns on the one that has the lock.
            unheld = flavour.locks and attempt.on_cluster.get()
            if unheld or not self.paging.sized or self.paging.splits == 1:
                promise = SNAPSHOT if flavour.snapshots else None
                return replace(source, paging=Paging(splits=1), fixed_consistency=promise)
            if flavour.snapshots:
                return source
        return source._hold(stack)

    def _in_shared_snapshot(self, stack: ExitStack) -> "SqlSource":
        """Plan on a connection of this job's own, as a failed statement would end the snapshot."""
        connection = stack.enter_context(self.database.opened(self.snapshot))
        source = self._within(connection, self.snapshot)
        if self.max_connections > 1:
            return source
        stack.close()
        return replace(self, looked_up=source.layout, fixed_consistency=source.consistency)

    def _hold(self, stack: ExitStack) -> "SqlSource":
        """Return this source with a connection that holds its snapshot or table, and a pool."""
        take = self._lock if self.database.flavour.locks else self._snapshot
        for _ in range(_TRIES_TO_HOLD - 1):
            try:
                return take(stack)
            except TransientError:
                stack.close()
        return take(stack)

    def _snapshot(self, stack: ExitStack) -> "SqlSource":
        if not (held := hold_snapshot(self.database, stack)):
            return self
        source = self._within(*held)
        pool = stack.enter_context(closing(ConnectionPool(self.database, source._open)))
        return replace(source, pool=pool)

    def _lock(self, stack: ExitStack) -> "SqlSource":
        connection = stack.enter_context(self.database.opened())
        source = replace(self._within(connection, None), locked=True)
        pool = ConnectionPool(self.database, source._open, connection, self.max_connections == 1)
        return replace(source, pool=stack.enter_context(closing(pool)))

    def _within(self, connection: sa.Connection, snapshot: str | None) -> "SqlSource":
        """Return this source as it reads while `connection` holds its table, and any snapshot."""
        layout = self.looked_up or self._look_up(connection)
        hold = partial(self.database.flavour.hold, connection, layout.relation.sql)
        cancellable(self.database, connection, hold)
        scan = self._scan(connection, layout, in_snapshot=bool(snapshot))
        return replace(self, looked_up=layout, snapshot=snapshot, holder=scan, in_session=True)

    @property
    def max_tasks(self) -> int:
        return max(1, self.max_connections - bool(self.snapshot or self.locked))

    @property
    def consistency(self) -> str:
        relation = self.layout.relation
        if fixed := relation.consistency or self.fixed_consistency:
            return fixed
        if self.snapshot and not (relation.outside_snapshot and self.paging.asked):
            return SNAPSHOT
        return NO_PROMISE if self.paging.method == "offset" else KEY_RANGES

    # Planning and reading

    def _scan(self, connection: sa.Connection, layout: Layout, in_snapshot: bool) -> Scan:
        return Scan(
            **vars(layout),
            database=self.database,
            connection=connection,
            in_snapshot=in_snapshot,
            readers=max(self.max_connections, DEFAULT_CONNECTIONS) - 1,
        )

    def _open(self) -> sa.Connection:
        return self.database.open(self.snapshot, self.layout.rows if self.locked else None)

    def connect(self) -> AbstractContextManager[sa.Connection]:
        """Hold a connection that sees what the job sees."""
        if self.pool:
            return self.pool.connect()
        return self.database.connect(self.snapshot, self.layout.rows if self.locked else None)

    def ask(self, question: Callable[[Scan], T]) -> T:
        """Put a question to the holder of the table, or else to a new connection."""
        layout = self.layout
        with ExitStack() as stack:
            scan = self.holder or self._scan(
                stack.enter_context(self.database.connect(self.snapshot)), layout, in_snapshot=False
            )
            return cancellable(self.database, scan.connection, partial(question, scan))

    def plan(self) -> Plan[Page]:
        plan = self.ask(partial(planning.plan, paging=self.paging, checked_later=self.in_session))
        # The user's own SQL may hold a salt or a key, so what is shown and saved leaves it out.
        layout, sql = self.layout, self.database.sql
        rows = Select(
            "(<query>)" if self.request.query else layout.relation.sql,
            tuple(sql.quote(column.name) for column in layout.columns),
            ("(<where>)", *layout.where[1:]) if self.request.where else layout.where,
        )
        pages = (replace(page, outline=sql.render(page.of(rows))) for page in plan)
        return replace(plan, splits=tuple(pages))

    def read(self, split: Page) -> Iterator[pa.RecordBatch]:
        database, layout = self.database, self.layout
        rows, count = split.of(layout.rows), 0
        sizes = self.fetch_size, throttle.batch_bytes(self.limits)
        with (
            self.connect() as connection,
            database.interruptible(connection),
            throttle.throttled(self.limits) as wait_for,
        ):
            reading = Reading(connection, database.sql, rows, layout.columns, *sizes)
            with closing(database.read(reading)) as batches:
                for arrays in batches:
                    converted = list(map(self._convert, arrays, layout.columns, layout.schema))
                    count += len(converted[0])
                    yield pa.RecordBatch.from_arrays(converted, schema=layout.schema)
                    wait_for(len(converted[0]))
        attempt.report(count)

    def _convert(self, array: pa.Array, column: Column, wanted: pa.Field) -> pa.Array:
        flavour, label = self.database.flavour, self.request.label
        array = flavour.check(array, column, label, self.null_invalid)
        return values.convert(array, column.type, wanted, label, self.null_invalid, flavour.parse)

    def check(self, splits: Sequence[Page], findings: Sequence[Any]) -> None:
        # Every row of a table is at exactly one address, and to count them would be a second scan.
        by_address = self.holder and len(splits) > 1 and splits[0].kind == "address"
        if not (by_address and self.ask(lambda scan: scan.catalogue.is_read_whole(scan.rows))):
            self.check_count(splits, findings)

    def check_count(self, splits: Sequence[Page], findings: Sequence[Any]) -> None:
        """Raise unless the pages gave as many rows as the server counts."""
        # Nothing can fall between pages when there is only one.
        if len(splits) < 2:
            return
        if self.locked:
            self._require_lock()
        countable = self.holder and self.holder.countable
        if self.fixed_consistency or not (countable or splits[0].checked):
            return
        expected = self.ask(partial(tally.unexplained_count, pages=splits, read=findings))
        if expected is not None:
            raise self._miscounted(expected, sum(findings))

    def check_first(self, splits: Sequence[Page], findings: Sequence[Any]) -> None:
        # A page reports when it is read to its end. Until then, all rows are from one statement.
        if len(splits) < 2 or not findings:
            return
        if self.locked:
            self._require_lock()
        if self.fixed_consistency or not splits[0].checked:
            return
        counts = self.ask(partial(tally.take, pages=splits))
        if counts and not counts.adds_up:
            raise self._miscounted(counts.total, sum(counts.pages))

    def _miscounted(self, expected: int, found: int) -> EtlError:
        return EtlError(
            f"{self.describe()} holds {expected:,} rows by the server's count, but its pages "
            f"gave {found:,}. Nothing was published. A damaged index, or a view or "
            "filter whose result changes from run to run, can cause this. Pass splits=1 to "
            "read it in one statement."
        )

    def _require_lock(self) -> None:
        try:
            self.ask(lambda scan: scan.run(Select(scan.relation.sql, ("1",), limit=0)))
        except EtlError:
            raise EtlError(
                f"The connection that held {self.describe()} was lost, so the table may have been "
                "replaced between two pages. Nothing was published. Run the job again"
                f"{', with max_connections=2 or more' * (self.max_connections == 1)}."
            ) from None

    def is_outdated(self, saved: Sequence[Any], findings: Sequence[Any]) -> bool:
        if not (saved and saved[0].get("version") and self.snapshot):
            return False
        rows, version = self.layout.rows.narrowed(saved[0]["condition"]), saved[0]["version"]
        return self.ask(
            lambda scan: (
                not scan.filters_by_row_alone
                or scan.catalogue.has_changed(rows, version, findings[0])
            )
        )

    def resume(
        self, saved: Sequence[Any], done: Sequence[bool]
    ) -> tuple["SqlSource", Sequence[Page]]:
        pages = list(map(page_of, saved))
        # The saved pages stay even if none is done, since receipts name a task by its number.
        places = next((page for page in pages if page.kind in ("address", "offset")), None)
        if not any(done):
            if places and places.kind == "offset" and len(anew := self.plan()) == len(pages):
                return self, anew
            stay_put = self.snapshot or not self.database.flavour.snapshots
            if not places or (places.kind == "address" and stay_put):
                return self, pages
        # Ranges of addresses with a version may have been finished by several runs. They have
        # passed `is_outdated`, but that can tell only in a snapshot.
        if places and places.version and not self.snapshot:
            raise CannotResumeError(
                f"Cannot resume {self.describe()} without a snapshot, since its pages are ranges "
                "of physical row addresses. Resume with max_connections=2 or more, or run "
                "without resume=True to start again."
            )
        if places and not all(done) and not places.version:
            raise CannotResumeError(
                f"Cannot resume {self.describe()}: its pages are ranges of "
                f"{'offsets' if places.kind == 'offset' else 'physical row addresses'}, which "
                "may hold other rows now. Run without resume=True to start again. A job with "
                "key ranges (a primary key, or split_by) can be resumed."
            )
        # The finished pages saw an earlier state of the table than the others will.
        promise = NO_PROMISE if pages[0].kind == "offset" else KEY_RANGES
        return self._copy(fixed_consistency=promise), pages


def page_of(record: Any) -> Page:
    """Return the page that a job has saved."""
    return Page(**{**record, "order": tuple(record["order"])})


def hold_snapshot(database: Database, stack: ExitStack) -> tuple[sa.Connection, str] | None:
    """Return a connection, which `stack` closes, and the snapshot that it holds, if it can."""
    connection = stack.enter_context(database.opened())
    with database.errors():
        snapshot = database.flavour.export_snapshot(connection)
    if not snapshot:
        database.transport.close(connection)
    return (connection, snapshot) if snapshot else None
