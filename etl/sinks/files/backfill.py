"""Keep an incremental append from adding rows that a backfill has already brought.

A backfill reads the source afresh, so it may bring rows that a load's state lacks. It notes its
partitions in each bookmark. The load's next run reads all that its state lacks, and goes through
only if none of that can be in those partitions already. The same goes for another job's merge.
"""

import functools
import posixpath
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.errors import UsageError
from etl.incremental import Bookmark, Incremental, Watermark, advanced
from etl.ops.merge import ROWS_INSERTED
from etl.sinks.files.base import Base, Part
from etl.sinks.files.fitting import Fitting
from etl.sinks.files.merge_inputs import hash_values
from etl.sinks.files.partitioning import partitions
from etl.sinks.files.staged import Staged
from etl.sinks.files.target import Target
from etl.source import digest
from etl.sources.incremental.client_hash import Tokens
from etl.sources.incremental.ledger import is_among, joined
from etl.storage.manifest import Manifest
from etl.write_job import WriteJob

_NOTE = "backfilled"


def past(record: Manifest | None) -> list[dict[str, Any]]:
    """List the backfills among an output's recent runs."""
    runs = record.history if record else ()
    return [run for run in runs if run.get("mode") == "overwrite_partitions"]


def next_bookmarks(staged: Staged, target: Target) -> tuple[Bookmark, ...]:
    """Return the bookmarks that a job publishes, with the notes that it makes or has to keep."""
    before = staged.base.bookmarks if staged.base else ()
    if target.mode == "append":
        return advanced(before, list(map(_keeping_notes, staged.watermarks)))
    if target.mode == "overwrite_partitions" and staged.partitions:
        return tuple(_after_backfill(each, staged.partitions) for each in before)
    after = advanced(before, staged.watermarks, target.merge)
    if not staged.summary.counters[ROWS_INSERTED]:
        return after
    folders = frozenset(piece.folder for piece in staged.pieces)
    return tuple(_after_backfill(each, folders) if each in before else each for each in after)


def _noting(bookmark: Bookmark, folders: Iterable[str], reads: Iterable[str]) -> Bookmark:
    """Note partitions, and the `reads` of which a run that goes through settles them."""
    return bookmark.noting(_NOTE, {"partitions": sorted(set(folders)), "reads": sorted(set(reads))})


def _noted(bookmarks: Sequence[Bookmark], what: str = "partitions") -> frozenset[str]:
    notes = (each.state[_NOTE] for each in bookmarks if _NOTE in each.state)
    return frozenset(name for note in notes for name in note[what])


def _read_of(bookmark: Bookmark) -> str:
    """Digest the `where`, columns and steps of the run that left a bookmark."""
    return digest([bookmark.state.get(name) for name in ("selection", "steps")])[:12]


def _after_backfill(bookmark: Bookmark, folders: frozenset[str]) -> Bookmark:
    reads = [*_noted([bookmark], "reads"), _read_of(bookmark)]
    return _noting(bookmark, folders | _noted([bookmark]), reads)


def _keeping_notes(watermark: Watermark) -> Watermark:
    """A run with another filter may have left the rows for later, so it settles nothing."""
    new, earlier = watermark.bookmark, watermark.replaces
    if new and (reads := _noted(earlier, "reads")) and _read_of(new) not in reads:
        return replace(watermark, bookmark=_noting(new, _noted(earlier), reads))
    return watermark


@dataclass(frozen=True)
class Backfilled:
    """The `folders` that were backfilled since a load's last run. It is sent to each task.

    If the output has the load's `cursor`, no row in them has a value above `highest`. If it has
    the table's key too, `known` has a hash of each of their rows' `identity` columns, by which one
    is found that has since moved to another partition.
    """

    folders: frozenset[str]
    partition_by: tuple[str, ...]
    fitting: Fitting
    cursor: str | None = None
    highest: pa.Scalar | None = None
    identity: tuple[str, ...] = ()
    known: Tokens = field(default_factory=lambda: joined([]))

    @classmethod
    def find(
        cls, job: WriteJob, target: Target, base: Base, loads: Sequence[Incremental[Any]]
    ) -> "Backfilled | None":
        own = [each for each in base.bookmarks if any(load.likeness(each) for load in loads)]
        if target.mode != "append" or not (folders := _noted(own)):
            return None
        found = cls(folders, target.partition_by, Fitting.of(target, base))
        cursor = _shared_cursor(own, base.schema)
        # A group's value of the cursor says nothing of its rows'.
        if cursor is None or target.format.unreadable_option() or job.last_stage()[1]:
            return found
        files = tuple(each for each in base.files if posixpath.dirname(each.path) in folders)
        inspect = functools.partial(job.map, "inspect")
        parts = target.parts_of(inspect, replace(base, files=files), base.schema)
        values = inspect(functools.partial(_highest, cursor), parts)
        found = replace(found, cursor=cursor, highest=pc.max(pa.array(values)))
        if not (target.partition_by and (identity := _identity(own, base.schema))):
            return found
        known = np.sort(joined(inspect(functools.partial(_hashes_in, identity), parts)))
        return replace(found, identity=identity, known=known)

    def checked(self, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
        """Pass new rows on, or raise at one that a backfill may have brought."""
        for table in tables:
            rows = self.fitting.fit(table)
            if self.cursor and len(rows):
                is_new = pc.greater(rows[self.cursor], self.highest)
                rows = rows.filter(pc.invert(is_new.fill_null(False)))
            if len(rows):
                self._check(rows)
            yield table

    def _check(self, rows: pa.Table) -> None:
        if self.identity and is_among(hash_values(rows, self.identity), self.known).any():
            raise self._refusal(min(self.folders))
        folders = partitions(rows, self.partition_by).names if self.partition_by else [""]
        if both := self.folders.intersection(folders):
            raise self._refusal(min(both))

    def _refusal(self, folder: str) -> UsageError:
        return UsageError(
            f"Cannot append to {self.fitting.url}: {folder or 'it'} was backfilled or merged into "
            "since this load last ran, and may hold some of its new rows already. Nothing was "
            'written. Run the load with mode="merge" and key=, which doubles no row.'
            + bool(folder)
            * " Or drop the rows of that partition with map_batches for as long as it grows, then "
            "backfill it again and take that step out."
        )


def _shared_cursor(bookmarks: Sequence[Bookmark], schema: pa.Schema | None) -> str | None:
    """Return the column that the loads go by, if the output has it as a number or a time."""
    name, *others = {each.state.get("origin", {}).get("cursor") for each in bookmarks}
    if others or schema is None or name not in schema.names:
        return None
    kinds = (pa.types.is_integer, pa.types.is_decimal, pa.types.is_timestamp, pa.types.is_date)
    return name if any(is_kind(schema.field(name).type) for is_kind in kinds) else None


def _identity(bookmarks: Sequence[Bookmark], schema: pa.Schema) -> tuple[str, ...]:
    """Return the columns by which the loads know their rows, if the output has them."""
    names, *others = {tuple(each.state.get("recipe", ())) for each in bookmarks}
    return () if others or not set(names) <= set(schema.names) else names


def _hashes_in(names: Sequence[str], part: Part) -> Tokens:
    return joined(hash_values(table, names) for table in part.read(names))


def _highest(name: str, part: Part) -> pa.Scalar:
    values = [pc.max(table[name]) for table in part.read([name])]
    return pc.max(pa.array(values, part.schema.field(name).type))
