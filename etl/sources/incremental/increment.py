"""Read the rows that an output lacks, and note the token of each one that is read.

The token comes with its row, in one statement. So the ledger holds what was really delivered,
whatever others have written to the table in the meantime.
"""

import contextlib
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pyarrow as pa

from etl import attempt
from etl.databases.model import Page
from etl.incremental import Changes, Destination, Increment, Watermark
from etl.plan import Plan
from etl.sources.incremental import ledger
from etl.sources.incremental.cursor import Cursor, Mark
from etl.sources.incremental.ledger import EVERY_RANGE, Ledger
from etl.sources.incremental.survey import Survey
from etl.sources.incremental.tokens import RowHasher
from etl.sources.incremental.wrapper import SqlWrapper
from etl.sources.sql.source import KEY_RANGES, SNAPSHOT, SqlSource, page_of

_LATE_PER_SPLIT = 1_000_000
_LONGEST_LIST = 5000
_MANY_FILES = 100


@dataclass(frozen=True)
class Split(Page):
    """A page of the rows up to the job's `mark` or, if there are `late` tokens, of just those."""

    mark: Mark | None = None
    late: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class SqlIncrement(SqlWrapper[Split], Increment[Split]):
    """The rows of one run: those that are late among the `earlier`, and then the `fresh`.

    With `must_save`, the state is saved even if the job reads no row. A run that `sweeps` has
    every row that it does not read deleted, so it reads those that move past its mark too.
    """

    earlier: SqlSource
    fresh: SqlSource
    cursor: Cursor
    hasher: RowHasher
    ledger: Ledger
    label: str
    options: Any
    survey: Survey
    changes: Changes | None
    must_save: bool
    sweeps: bool

    def __getstate__(self) -> dict[str, Any]:
        # Tasks need neither the earlier states nor the survey, which may be large.
        destination = replace(self.ledger.destination, bookmarks=())
        return {**vars(self), "survey": None, "ledger": Ledger(destination, {})}

    @property
    def rows(self) -> SqlSource:
        return self.fresh

    def describe(self) -> str:
        return self.label

    def identity(self) -> Any:
        merged = self.changes and [self.changes.old_versions, self.changes.complete]
        return [self.earlier.identity(), self.options, sorted(self.ledger.files), merged]

    def plan(self) -> Plan[Split]:
        survey = self.survey
        late = [
            Split(f"late rows of {self.label}", len(some), "key", where, late=ledger.to_text(some))
            for where, tokens in survey.findings.late
            for some in np.array_split(tokens, -(-len(tokens) // _LATE_PER_SPLIT))
        ]
        pages = self.fresh.plan() if survey.has_fresh else Plan(())
        splits = [*late, *(Split(**vars(page)) for page in pages)]
        return Plan(tuple(replace(split, mark=survey.mark) for split in splits), pages.notes)

    def read(self, split: Split) -> Iterator[pa.RecordBatch]:
        wanted = ledger.from_text(split.late)
        if self.sweeps or not split.late:
            source = self._up_to(split.mark)
        elif self.hasher.sql and len(wanted) <= _LONGEST_LIST:
            source = self.earlier.narrowed(self.hasher.is_in(wanted))
        else:
            source = self.earlier
        source = replace(source, looked_up=self.hasher.added_to(source.layout))
        taken = []
        with contextlib.ExitStack() as stack:
            keys = _KeyFile(self.ledger.destination, stack)
            for batch in source.read(split):
                tokens = self.hasher.take(batch)
                if split.late:
                    keep = ledger.is_among(tokens, wanted)
                    batch, tokens = batch.filter(pa.array(keep)), tokens[keep]
                taken.append(tokens)
                if len(batch) and self.changes and self.changes.old_versions == "traced":
                    keys.write(self.changes.lineage.keys_of(batch))
                yield batch.select(self.schema.names)
        tokens = ledger.joined(taken)
        sums = ledger.to_text(ledger.checksums(tokens))
        files = self.ledger.save(tokens)
        attempt.report({"rows": len(tokens), "sums": sums, "files": files, "keys": keys.name})

    def check(self, splits: Sequence[Split], findings: Sequence[Any]) -> None:
        pairs = zip(splits, _own(findings), strict=True)
        if counts := [found["rows"] for split, found in pairs if not split.late]:
            # Each read has a condition on the cursor besides its page's, so all are counted.
            self.fresh.check_count([split for split in splits if not split.late], counts)

    def is_outdated(self, saved: Sequence[Any], findings: Sequence[Any]) -> bool:
        if not saved or saved[0]["late"]:
            return False
        mark = saved[0]["mark"] and Mark(**saved[0]["mark"])
        return self._up_to(mark).is_outdated(saved, [each["rows"] for each in _own(findings)])

    def _up_to(self, mark: Mark | None) -> SqlSource:
        return self.fresh if self.sweeps else self.fresh.narrowed(self.cursor.up_to(mark))

    def resume(
        self, saved: Sequence[Any], done: Sequence[bool]
    ) -> tuple["SqlIncrement", Sequence[Split]]:
        names = {each.name for each in fields(Page)}
        records = [{name: record[name] for name in names & record.keys()} for record in saved]
        # The late rows come first. Their pages are no part of the plan of the fresh ones.
        late = sum(bool(record["late"]) for record in saved)
        fresh, pages = self.fresh.resume(records[late:], done[late:])
        pages = [*map(page_of, records[:late]), *pages]
        # The table may have grown past the saved mark. So these pages are not the table at one
        # moment, even if all are read now, and its count says nothing of them.
        promise = KEY_RANGES if fresh.consistency == SNAPSHOT else fresh.consistency
        fresh = replace(fresh, fixed_consistency=promise)
        splits = [
            Split(**vars(page), mark=record["mark"] and Mark(**record["mark"]), late=record["late"])
            for page, record in zip(pages, saved, strict=True)
        ]
        return replace(self, fresh=fresh), splits

    def watermark(self, splits: Sequence[Split], findings: Sequence[Any], busy: bool) -> Watermark:
        survey, found = self.survey, _own(findings)
        state, audited = survey.state, survey.findings
        rows = sum(each["rows"] for each in found)
        bookmark = None
        if busy or self.must_save:
            sums = np.where(audited.differ, np.uint64(0), ledger.from_text(state.checksums))
            sums += ledger.checksums(audited.known)
            files = self._earlier_files()
            for each in found:
                sums += ledger.from_text(each["sums"])
                files |= each["files"]
            mark = splits[0].mark if splits else state.mark
            state = replace(
                state,
                mark=self.fresh.ask(self.cursor.highest) if self.sweeps else mark,
                unsettled=bool(survey.listing) and int(sums.sum()) != survey.listed_sum,
                rows=state.rows + rows,
                checksums=ledger.to_text(sums),
                ledger=files,
            )
            bookmark = state.bookmark()
        reached = [state.mark.text if state.mark else None, state.last_value]
        values = [self.cursor.value(text) for text in reached if text is not None]
        comparable = len({type(value) for value in values}) == 1
        last_value = max(values) if comparable else next(iter(values), None)
        key_files = tuple(each["keys"] for each in found if each.get("keys"))
        listed = survey.listing.save(self.ledger.destination) if survey.listing else None
        changes = self.changes and replace(self.changes, key_files=key_files, listed=listed)
        return Watermark(bookmark, self.ledger.destination.bookmarks, last_value, changes)

    def _earlier_files(self) -> dict[str, int]:
        """Return the next ledger's files, but for those of the rows that this job read."""
        survey = self.survey
        audited = survey.findings
        if survey.is_first:
            return self.ledger.save(audited.known)
        if not self.changes:  # An append forgets no token, and now and then joins small files.
            files = dict(self.ledger.files)
            return (
                self.ledger.pruned(~EVERY_RANGE, audited.known)
                if len(files) > _MANY_FILES
                else files
            )
        # A version that was replaced is forgotten, so that it is new if the row goes back to it.
        return self.ledger.pruned(audited.differ, audited.known)


@dataclass
class _KeyFile:
    """An Arrow stream of the keys that one split read. It is made with the first of them."""

    destination: Destination
    stack: contextlib.ExitStack
    name: str | None = None
    writer: pa.RecordBatchStreamWriter | None = None

    def write(self, keys: pa.RecordBatch) -> None:
        if self.writer is None:
            self.name = f"{uuid.uuid4().hex}.keys"
            sink = self.stack.enter_context(self.destination.create(self.name))
            self.writer = self.stack.enter_context(pa.ipc.new_stream(sink, keys.schema))
        self.writer.write_batch(keys)


def _own(findings: Sequence[Any]) -> list[dict[str, Any]]:
    """Leave out the row counts that the wrapped source reports."""
    return [each for each in findings if isinstance(each, dict)]
