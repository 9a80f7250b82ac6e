"""Get a table's staged rows ready, and do its share of the transaction that publishes them."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import sqlalchemy as sa

from etl.counters import REJECTED_RECORDS
from etl.databases.target_table import Reference, TargetTable
from etl.databases.writer import Writer
from etl.databases.writing import writing
from etl.errors import EtlError, OvertakenError, UsageError
from etl.incremental import Watermark, advanced
from etl.ops.merge import ROWS_INSERTED, ROWS_REMOVED, ROWS_REPLACED
from etl.sinks.changes import rule_of
from etl.sinks.sql import merge
from etl.sinks.sql.evolving import Evolution
from etl.sinks.sql.layout import names_in_table
from etl.sinks.sql.links import Links
from etl.sinks.sql.matching import Key
from etl.sinks.sql.staging import Loaded, Rows, Staging, in_source_order, require_count
from etl.sinks.sql.state import StateTable
from etl.sinks.sql.statements import Statements
from etl.sinks.sql.target import Found, SqlTarget
from etl.sinks.sql.traces import Traces, stage_traces
from etl.sinks.state import State
from etl.write_job import WriteJob


@dataclass(frozen=True)
class Followed:
    """The state as it was `stored` when incremental sources followed it, and as they saw it."""

    stored: State
    shown: State


@dataclass(eq=False)
class Publication:
    """The last steps of one write, on the client."""

    job: WriteJob
    target: SqlTarget
    found: Found
    staging: Staging
    rows: Rows
    receipts: Sequence[Loaded]
    followed: Followed | None
    links: Links = field(init=False)
    counts: Counter[str] | None = None
    """What the commit changed, once it is known to have succeeded."""
    _evolution: Evolution | None = None
    _count: int = 0
    _traces: Traces = field(default_factory=Traces)
    _watermarks: Sequence[Watermark] = ()

    def prepare(self, writer: Writer) -> None:
        """Do all that changes only the staging."""
        self.staging.seal(writer, self.rows, self.receipts)
        self._count = sum(each.rows for each in self.receipts)
        self._watermarks = self.job.watermarks
        if (self.followed or self.target.run) and not self.target.trial:
            StateTable(writer, self.found).create()
        if self.target.merge:
            self._traces, self._watermarks = stage_traces(writer, self.staging, self.rows, self.job)
        key, staged, age = self._key(writer), self.rows.sql(writer), self._age(writer)
        is_joined = bool(self.found.table and self._replacing_key()) or bool(age)
        is_joined |= bool(self.found.table and self.target.matches_rows)
        with writer.transaction():
            self.links = Links.of(writer, self.found)
            if is_joined:
                writer.index(self.rows.schema, self.rows.name, key.columns)
                if age:
                    marker = writer.quote(self.rows.marker.name)
                    self._count -= merge.keep_newest(key, staged, marker, age)
                merge.require_distinct(key, staged, str(self.target))
        if self._is_renamed(writer):
            self._finish(writer, key.names if self.target.key else [], is_joined)

    def _age(self, writer: Writer) -> Callable[[str], str] | None:
        """Say what picks one of several new rows with a key: a cursor, or the order of files."""
        if cursor := self._cursor:
            return lambda row: f"{row}.{writer.quote(cursor)}"
        marks = self.job.watermarks
        if not (self.target.merge and self._count and marks) or any(e.changes for e in marks):
            return None
        marker = writer.quote(self.rows.marker.name)
        return lambda row: in_source_order(f"{row}.{marker}", self.receipts)

    def _finish(self, writer: Writer, key: Sequence[str], indexed: bool) -> None:
        try:
            with writer.transaction():
                writer.finish(self.rows.sql(writer), self.rows.marker.name, key, indexed)
        except sa.exc.DBAPIError as error:
            if key and writer.is_violation(error):
                merge.require_distinct(self._key(writer), self.rows.sql(writer), str(self.target))
            raise

    def preview(self, writer: Writer) -> Counter[str]:
        """Count what a merge would change, and raise if it would be refused. Change nothing."""
        if not (self.found.table and self.target.merge):
            return self._all_inserted
        with writer.transaction():
            return self._merging(self._statements(writer, self.found.table)).preview(self._count)

    def was_published(self, error: EtlError) -> bool:
        """Ask again, when the connection was lost and the answer to COMMIT may be lost with it."""
        with suppress(EtlError), writing(self.target.database) as writer:
            self.staging.join(writer)
            if not self.staging.is_published(writer):
                return False
            with writer.transaction():
                writer.take_turns([(self.found.home, self.found.schema, self.found.name)])
                return not (
                    self._is_renamed(writer) and writer.exists(self.rows.schema, self.rows.name)
                )
        raise EtlError(
            f"{error}\nThe connection was lost during the commit, so {self.target} has either all "
            "of the new rows or none. Look before you append them again. Any other write, and an "
            "incremental one, can simply be run again."
        )

    def look_again(self, writer: Writer) -> State | None:
        """Raise if another job has made this one's plan wrong. Return the state to go on from."""
        now = self.target.find(writer)
        self.target.check(now)
        # A plain append leaves the state as it is, and an overwrite has no use for it.
        stored = None
        if self.target.mode != "overwrite" and (self.followed or self.target.matches_rows):
            stored = StateTable(writer, now).load(str(self.target))
        was_moved = self.followed and stored and stored.bookmarks != self.followed.stored.bookmarks
        if now != self.found or was_moved:
            raise OvertakenError(
                f"Another job changed {self.target} meanwhile. Run this one again."
            )
        return self.followed.shown if self.followed else stored

    def make_table(self, writer: Writer) -> Counter[str]:
        """Give the rows to a new table, unless `conclude` is to rename the staging table."""
        if not writer.renames:
            require_count(writer, self.rows, self._count)
            self._copy_to_new_table(writer)
        return self._all_inserted

    def make_room(self, writer: Writer, awaited: Sequence[Reference]) -> Statements:
        """Add and widen columns. The `awaited` keys are of tables that change in this commit."""
        assert self.found.table
        require_count(writer, self.rows, self._count)
        self._evolution = Evolution(self.found.table)
        outgrown = {name for each in self.receipts for name in each.outgrown}
        table = self._evolution.apply(writer, self.rows, outgrown)
        return replace(self._statements(writer, table), awaited=awaited)

    def take_out(self, statements: Statements) -> Counter[str]:
        """Delete or flag the rows that are to go."""
        if self.target.merge:
            return self._merging(statements).take_out()
        if self._replacing_key():
            statements.delete(f"NOT {statements.key.is_in(statements.target, statements.staged)}")
        elif self.target.mode == "overwrite":
            statements.writer.delete_all(statements.target)
        return Counter()

    def put_in(self, statements: Statements) -> Counter[str]:
        """Update and insert."""
        if self.target.merge:
            return self._merging(statements).put_in(self._count)
        if self.target.mode == "update":
            return merge.update(statements, self._count)
        if self._count and self._replacing_key():
            statements.upsert()
        elif self._count:
            statements.insert()
        return Counter()

    def conclude(self, writer: Writer, before: State | None) -> None:
        self._save_state(writer, before)
        if self.target.run:
            StateTable(writer, self.found).note_run(self.target.run)
        self.staging.mark_published(writer)
        if self._is_renamed(writer):
            writer.rename(self.found.schema, self.rows.name, self.found.name)

    def undo(self, writer: Writer) -> None:
        """Take back what the rollback has not."""
        if self._evolution:
            self._evolution.undo(writer)

    @property
    def _all_inserted(self) -> Counter[str]:
        counts = {ROWS_INSERTED: self._count, ROWS_REPLACED: 0, ROWS_REMOVED: 0}
        return Counter(counts if self.target.merge else {})

    def _merging(self, statements: Statements) -> merge.Merging:
        target, writer = self.target, statements.writer
        assert target.merge
        has_rows = bool(writer.first("1", statements.target))
        rule = rule_of(str(target), target.merge, self._watermarks, has_rows, bool(self._traces))
        rejected = self.job.result().counters[REJECTED_RECORDS]
        return merge.Merging(
            statements, rule, self._traces, self._cursor, target.max_deletes, rejected
        )

    def _copy_to_new_table(self, writer: Writer) -> None:
        table = TargetTable(self.found.schema, self.found.name, tuple(self.rows.columns))
        statements = self._statements(writer, table)
        types = {each.name: each.staged_type for each in self.rows.placements}
        writer.create(statements.target, types, self.target.key)
        statements.insert()

    def _save_state(self, writer: Writer, before: State | None) -> None:
        table, options = StateTable(writer, self.found), self.target.merge
        if before is None and self.found.table and self.target.mode == "append":
            return
        before = before or State()
        bookmarks = advanced(before.bookmarks, self._watermarks, options)
        # The next merge that deletes will notice if others have added or removed rows.
        rows = None
        if bookmarks and self.target.deletes != "keep":
            sql = writer.qualify(self.found.schema, self.found.name)
            rows = writer.count(sql) if self.found.table else self._count
        files = {**before.files, **self.job.attachments}
        after = State(before.has_rows or self._count > 0, bookmarks, files, options, rows)
        stored = self.followed.stored if self.followed else before
        if not self.found.table or self.target.mode == "overwrite" or after != stored:
            table.save(after)

    def _is_renamed(self, writer: Writer) -> bool:
        return not self.found.table and writer.renames

    def _statements(self, writer: Writer, table: TargetTable) -> Statements:
        key = self._key(writer)
        return Statements(writer, str(self.target), table, self.rows, key, self.receipts)

    def _key(self, writer: Writer) -> Key:
        """Return the key by which rows match, or else by which a user can tell them apart."""
        names = self._replacing_key() or names_in_table(self.rows.placements, self.target.key)
        unique = self.found.table.unique if self.found.table else ()
        given = (each for each in unique if set(each) <= set(self.rows.names))
        names = names or next(given, self.rows.names[:3])
        return Key(writer, list(map(self.rows.column, names)))

    def _replacing_key(self) -> Sequence[str]:
        table = self.found.table
        return replacing_key(self.target, table, self.rows.names) if table else ()

    @property
    def _cursor(self) -> str | None:
        """The column that tells the newest of several rows with one key, if the rows have it."""
        cursors = {each.changes.cursor for each in self.job.watermarks if each.changes}
        if not self.target.merge or len(cursors) != 1:
            return None
        return next((each.name for each in self.rows.placements if each.given in cursors), None)


def replacing_key(target: SqlTarget, table: TargetTable, given: Sequence[str]) -> Sequence[str]:
    """Choose a key for an overwrite of a table that others refer to, and for no other write.

    To delete all its rows first would fail, or take the rows of those tables with it.
    """
    references = [each for each in table.references if not each.is_own]
    if target.mode != "overwrite" or not references:
        return ()
    keys = {frozenset(each.key) for each in references}
    first = references[0]
    if len(keys) > 1 or not set(first.key) <= set(given):
        raise UsageError(
            f"Cannot overwrite {target}: {first.table} refers to its rows by "
            f"{', '.join(first.key)}, which is not all that others go by or not among the new "
            'columns. Write with mode="merge", key= and deletes="remove".'
        )
    return first.key
