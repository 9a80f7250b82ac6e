"""What a table remembers of its incremental loads and its last merge, and whether that still holds.

The state is a file in a folder that other engines' cleaning skips. The summary of the snapshot
that made it names the file, so that a rollback takes the state back too. A table property names
the latest, which outlasts the expiry of that snapshot.
"""

from __future__ import annotations

import functools
import io
import posixpath
import re
import zipfile
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from etl.iceberg.io import Storage
from etl.incremental import Merge
from etl.sinks.iceberg.table import Seen
from etl.sinks.iceberg.witness import Witness
from etl.sinks.state import State
from etl.storage.base import MissingPathError

if TYPE_CHECKING:
    from pyiceberg.table.snapshots import Snapshot

STATE = "dask-etl.state"
RUN = "dask-etl.run"
MODE = "dask-etl.mode"
ENGINE_NAME, OUR_ENGINE = "engine-name", "dask-etl"
KEPT_STATES = 10

_WITNESS = "witness.json"
_NAME = re.compile(r"(\d+)-(\d+)\.zip")
_REMEDY = 'Write all rows anew with mode="overwrite".'


def state_name(number: int, snapshot_id: int) -> str:
    return f"{number:08d}-{snapshot_id}.zip"


def parse_state_name(location: str | None) -> tuple[int, int]:
    """Return a state's number and the id of its snapshot, or zeros."""
    found = _NAME.fullmatch(posixpath.basename(location or ""))
    return (int(found[1]), int(found[2])) if found else (0, 0)


def encode(state: State, witness: Witness) -> bytes:
    with zipfile.ZipFile(content := io.BytesIO(state.encode()), "a") as archive:
        archive.writestr(_WITNESS, witness.encode())
    return content.getvalue()


def only_compactions(snapshots: list[Snapshot] | None) -> bool:
    """Whether some snapshots, which must all be known, have left the rows as they were."""
    return only(snapshots, "replace")


def only(snapshots: list[Snapshot] | None, *operations: str) -> bool:
    return snapshots is not None and all(
        each.summary and each.summary.operation.value in operations for each in snapshots
    )


def _count(snapshot: Snapshot, name: str) -> int:
    return int((snapshot.summary and snapshot.summary[name]) or 0)


def _changes_no_row(snapshot: Snapshot) -> bool:
    """Whether it is a compaction, or one of ours that only changed the schema or a property."""
    is_ours = bool(snapshot.summary and snapshot.summary[MODE])
    is_empty = is_ours and only([snapshot], "append") and not _count(snapshot, "added-records")
    return is_empty or only_compactions([snapshot])


def _keeps_no_file(snapshot: Snapshot) -> bool:
    """Whether a snapshot, other than a compaction, may have dropped all earlier rows."""
    kept = _count(snapshot, "total-records") - _count(snapshot, "added-records")
    is_rewritten = kept <= _count(snapshot, "total-position-deletes")
    return is_rewritten and not only([snapshot], "replace", "append")


@dataclass(frozen=True, eq=False)
class Memory:
    """The state that goes with a table's current snapshot. It is read when first asked for."""

    seen: Seen
    allow_replaced: bool = False

    @functools.cached_property
    def location(self) -> str | None:
        named = (each.summary[STATE] for each in self.seen.ancestors() if each.summary)
        return next(filter(None, named), self.seen.table.properties.get(STATE))

    @functools.cached_property
    def _saved(self) -> State | None:
        """The state as it was stored, or None if its file is gone."""
        if self.location is None:
            return State()
        store, path = Storage.of(self.seen.table.io.properties).locate(self.location)
        try:
            with store.open(path) as stream:
                return State.decode(stream.read(), self.seen.name, _REMEDY)
        except MissingPathError:
            return None

    @functools.cached_property
    def _since(self) -> list[Snapshot] | None:
        return self.seen.since(parse_state_name(self.location)[1])

    @functools.cached_property
    def _witness(self) -> Witness:
        content = self._saved and self._saved.files.get(_WITNESS)
        return Witness.decode(content) if content else Witness()

    @functools.cached_property
    def doubt(self) -> str | None:
        """Say why the table may lack rows that its loads have brought."""
        if self._saved is None:
            return (
                f"the record of its loads, {self.location}, is gone. Only the last {KEPT_STATES} "
                "are kept for a rollback"
            )
        since, witness = self._since, self._witness
        if not (self._saved.bookmarks and self._saved.has_rows):
            return None
        if since is not None and not any(map(_keeps_no_file, since)):
            return None
        own = f"/{witness.folder}/"
        if since is None and any(own in each.file.location for each in self.seen.files.values()):
            return None
        if 2 * self.seen.rows > witness.rows and self._still_has(witness):
            return None
        return "another engine has replaced its rows, or rolled it back, since the last load"

    def _still_has(self, witness: Witness) -> bool:
        newest_first = map(self.seen.part, reversed(self.seen.files))
        return witness.is_borne_out(self.seen.reader.schema, newest_first)

    @functools.cached_property
    def is_empty(self) -> bool:
        parts = map(self.seen.part, self.seen.files)
        first = self.seen.reader.schema.names[:1]
        return not any(part.rows or any(map(len, part.read(first))) for part in parts)

    @property
    def _trusted(self) -> State:
        if self._saved is None or (self.doubt and not self.allow_replaced):
            return State()
        return self._saved

    @property
    def state(self) -> State:
        """What can be relied on. Its merge is one whose rows no commit has changed since."""
        state = self._trusted
        return state if state.merge and self._is_untouched() else replace(state, merge=None)

    @property
    def kept_by(self) -> Merge | None:
        """The merge that keeps the table up to date, whatever others have done to its rows."""
        return self._trusted.merge

    @property
    def witness(self) -> Witness:
        return Witness() if self.doubt else self._witness

    def _is_untouched(self) -> bool:
        """A column that was added or promoted changes no value. One renamed or dropped does."""
        from pyiceberg.schema import index_name_by_id

        table, since = self.seen.table, self._since
        snapshot = table.snapshot_by_id(parse_state_name(self.location)[1]) or self.seen.snapshot
        if since is None or snapshot is None or snapshot.schema_id is None:
            return False
        then, now = table.schemas()[snapshot.schema_id], table.schema()
        has_columns = index_name_by_id(then).items() <= index_name_by_id(now).items()
        return has_columns and all(map(_changes_no_row, since))
