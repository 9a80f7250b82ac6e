"""Choose the snapshot of a table that is read, and the schema that goes with it."""

from contextlib import suppress
from dataclasses import dataclass, fields
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Self

from etl.errors import EtlError, UsageError, unknown

if TYPE_CHECKING:
    from pyiceberg.schema import Schema
    from pyiceberg.table import Table
    from pyiceberg.table.snapshots import Snapshot

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


@dataclass(frozen=True)
class SnapshotChoice:
    """At most one field is set. With none, the choice is the current snapshot."""

    snapshot_id: int | None = None
    as_of: datetime | None = None
    branch: str | None = None
    tag: str | None = None

    @classmethod
    def of(
        cls,
        snapshot_id: int | None,
        as_of: datetime | str | None,
        branch: str | None,
        tag: str | None,
    ) -> Self:
        """Check the arguments of `read_iceberg`."""
        if sum(each is not None for each in (snapshot_id, as_of, branch, tag)) > 1:
            raise UsageError("Pass only one of snapshot_id=, as_of=, branch= and tag=.")
        if snapshot_id is not None and not hasattr(snapshot_id, "__index__"):
            raise UsageError(f"snapshot_id= takes an integer, not {snapshot_id!r}.")
        if not all(isinstance(each, str | None) for each in (branch, tag)):
            raise UsageError("branch= and tag= take a name, as text.")
        number = None if snapshot_id is None else int(snapshot_id)
        return cls(number, None if as_of is None else _moment(as_of), branch, tag)

    def __str__(self) -> str:
        given = ((each.name, getattr(self, each.name)) for each in fields(self))
        words = (f"{name.replace('_', ' ')} {value}" for name, value in given if value is not None)
        return next(words, "")

    def find(self, table: "Table", name: str) -> tuple["Snapshot | None", "Schema"]:
        """As in Spark, a branch has the table's schema, and any other choice that of its time."""
        if self.branch is not None or self.tag is not None:
            snapshot = self._named(table, name)
        elif self.as_of is not None:
            snapshot = _current_at(table, name, self.as_of)
        elif self.snapshot_id is None:
            return table.current_snapshot(), table.schema()
        elif (snapshot := table.snapshot_by_id(self.snapshot_id)) is None:
            latest = ", ".join(str(each.snapshot_id) for each in table.history()[:-4:-1])
            raise EtlError(
                f"{name} has no snapshot {self.snapshot_id}, which may have expired. "
                + (f"Its latest are: {latest}." if latest else "It has none at all.")
            )
        if snapshot is None or snapshot.schema_id is None or self.branch is not None:
            return snapshot, table.schema()
        return snapshot, table.schemas()[snapshot.schema_id]

    def _named(self, table: "Table", name: str) -> "Snapshot | None":
        kind, wanted = ("tag", self.tag or "") if self.branch is None else ("branch", self.branch)
        known = [key for key, ref in table.refs().items() if ref.snapshot_ref_type.value == kind]
        # A table that has never had rows has no branch yet.
        if wanted not in known and (kind, wanted) != ("branch", "main"):
            raise EtlError(f"Cannot read {name}. {unknown(kind, wanted, known)}")
        return table.snapshot_by_name(wanted)


def _moment(as_of: object) -> datetime:
    moment = as_of
    if isinstance(as_of, str):
        with suppress(ValueError):
            moment = datetime.fromisoformat(as_of)
    if not isinstance(moment, datetime) or moment.utcoffset() is None:
        raise UsageError(
            'as_of= takes a time with its zone: a datetime, or text such as "2026-03-01 06:00Z" '
            f'or "2026-03-01 07:00+01:00", not {as_of!r}.'
        )
    return moment


def _current_at(table: "Table", name: str, moment: datetime) -> "Snapshot":
    if snapshot := table.snapshot_as_of_timestamp((moment - _EPOCH) // _MILLISECOND):
        return snapshot
    kept = (each for each in table.history() if table.snapshot_by_id(each.snapshot_id))
    first = next((_EPOCH + each.timestamp_ms * _MILLISECOND for each in kept), None)
    raise EtlError(
        f"{name} keeps no snapshot that was current at {moment}. "
        + (f"Its history starts at {first}." if first else "It has none at all.")
    )
