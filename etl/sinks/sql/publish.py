"""Get the staged rows ready, and then publish them and their state in one transaction."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import sqlalchemy as sa

from etl.counters import REJECTED_RECORDS
from etl.databases.target_table import TargetTable
from etl.databases.writer import Writer, writing
from etl.errors import EtlError, OvertakenError, TransientError, UsageError
from etl.incremental import Watermark, advanced
from etl.ops.merge import ROWS_INSERTED, ROWS_REMOVED, ROWS_REPLACED
from etl.sinks.changes import rule_of
from etl.sinks.sql import merge
from etl.sinks.sql.evolving import Evolution
from etl.sinks.sql.layout import names_in_table
from etl.sinks.sql.matching import Key
from etl.sinks.sql.staging import Loaded, Rows, Staging, require_count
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


@dataclass
class Publication:
    """The last steps of one write, on the client."""

    job: WriteJob
    target: SqlTarget
    found: Found
    staging: Staging
    rows: Rows
    receipts: Sequence[Loaded]
    followed: Followed | None
    counts: Counter[str] | None = None
    """What the commit changed, once it is known to have succeeded."""
    _count: int = 0
    _traces: Traces = field(default_factory=Traces)
    _watermarks: Sequence[Watermark] = ()

    def prepare(self, writer: Writer) -> None:
        """Do all that changes only the staging."""
        self.staging.seal(writer, self.rows, self.receipts)
        self._count, self._watermarks = (
            sum(each.rows for each in self.receipts),
            self.job.watermarks,
        )
        if self.followed:
            StateTable(writer, self.found).create()
        if self.target.merge:
            self._traces, self._watermarks = stage_traces(writer, self.staging, self.rows, self.job)
        key, staged = self._key(writer), self.rows.sql(writer)
        is_joined = bool(self.found.table and self._replacing_key()) or bool(self._cursor)
        is_joined |= bool(self.found.table and self.target.matches_rows)
        with writer.transaction():
            if is_joined:
                writer.index(self.rows.schema, self.rows.name, key.columns)
                if self._cursor:
                    marker = writer.quote(self.rows.marker.name)
                    self._count -= merge.keep_newest(key, staged, marker, self._cursor)
                merge.require_distinct(key, staged, str(self.target))
        if self._is_renamed(writer):
            self._finish(writer, key.names if self.target.key else [], is_joined)

    def _finish(self, writer: Writer, key: Sequence[str], indexed: bool) -> None:
        try:
            with writer.transaction():
                writer.finish(self.rows.sql(writer), self.rows.marker.name, key, indexed)
        except sa.exc.DBAPIError as error:
            if key and writer.is_violation(error):
                merge.require_distinct(self._key(writer), self.rows.sql(writer), str(self.target))
            raise

    def commit(self, writer: Writer) -> None:
        evolution = Evolution(self.found.table) if self.found.table else None
        counts: Counter[str] | None = None
        try:
            with writer.database.errors(), writer.transaction():
                writer.take_turn(self.found.schema, self.found.name)
                before = self._look_again(writer)
                counts = self._change_rows(writer, evolution)
                self._save_state(writer, before)
                self.staging.mark_published(writer)
                if self._is_renamed(writer):
                    writer.rename(self.found.schema, self.rows.name, self.found.name)
        except EtlError as error:
            if counts is not None and isinstance(error, TransientError):
                writer.close()
                if self._was_published(error):
                    self.counts = counts
                    return
            if evolution:
                evolution.undo(writer)
            raise
        self.counts = counts

    def _was_published(self, error: EtlError) -> bool:
        """Ask again, when the connection was lost and the answer to COMMIT may be lost with it."""
        with suppress(EtlError), writing(self.target.database) as writer:
            self.staging.join(writer)
            if not self.staging.is_published(writer):
                return False
            with writer.transaction():
                writer.take_turn(self.found.schema, self.found.name)
                return not (
                    self._is_renamed(writer) and writer.exists(self.rows.schema, self.rows.name)
                )
        raise EtlError(
            f"{error}\nThe connection was lost during the commit, so {self.target} has either all "
            "of the new rows or none. Look before you append them again. Any other write, and an "
            "incremental one, can simply be run again."
        )

    def _look_again(self, writer: Writer) -> State | None:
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

    def _change_rows(self, writer: Writer, evolution: Evolution | None) -> Counter[str]:
        target, rows = self.target, self.rows
        if not self._is_renamed(writer):
            require_count(writer, rows, self._count)
        if not evolution:
            if not writer.renames:
                self._copy_to_new_table(writer)
            counts = {ROWS_INSERTED: self._count, ROWS_REPLACED: 0, ROWS_REMOVED: 0}
            return Counter(counts if target.merge else {})
        outgrown = {name for each in self.receipts for name in each.outgrown}
        statements = self._statements(writer, evolution.apply(writer, rows, outgrown))
        if target.merge:
            has_rows = bool(writer.first("1", statements.target))
            rule = rule_of(
                str(target), target.merge, self._watermarks, has_rows, bool(self._traces)
            )
            traces = replace(self._traces, writer=writer)
            rejected = self.job.result().counters[REJECTED_RECORDS]
            merging = merge.Merging(
                statements, rule, traces, self._cursor, target.max_deletes, rejected
            )
            return merging.run(self._count)
        if target.mode == "update":
            return merge.update(statements, self._count)
        if by_key := bool(self._replacing_key()):
            statements.delete(f"NOT {statements.key.is_in(statements.target, statements.staged)}")
            statements.update()
        elif target.mode == "overwrite":
            writer.delete_all(statements.target)
        if self._count:
            statements.insert(only_new=by_key)
        return Counter()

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
    if target.mode != "overwrite" or not table.references:
        return ()
    keys = {frozenset(each.key) for each in table.references}
    first = table.references[0]
    if len(keys) > 1 or not set(first.key) <= set(given):
        raise UsageError(
            f"Cannot overwrite {target}: {first.table} refers to its rows by "
            f"{', '.join(first.key)}, which is not all that others go by or not among the new "
            'columns. Write with mode="merge", key= and deletes="remove".'
        )
    return first.key
