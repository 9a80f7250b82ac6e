"""What an output remembers of the runs that changed it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from datetime import datetime
from typing import Any, overload

from etl.counters import changes_in_words
from etl.errors import plural
from etl.shown import Shown


@dataclass(frozen=True)
class PastRun:
    """One commit to an output. `etl.history` describes the attributes."""

    finished: datetime
    mode: str | None
    sources: list[str]
    rows: int
    bytes: int
    rows_read: int
    total_rows: int | None
    changes: dict[str, int] = field(default_factory=dict)
    rejected: int = 0
    parts_written: int = 0
    parts_removed: int | None = None
    columns_added: dict[str, str] = field(default_factory=dict)
    columns_widened: dict[str, str] = field(default_factory=dict)
    last_value: Any = None

    def record(self) -> dict[str, Any]:
        """Return the run as JSON values."""
        return asdict(self) | {"finished": self.finished.isoformat()}

    @classmethod
    def of(cls, record: Mapping[str, Any]) -> "PastRun":
        """Undo `record`. A later release may have added keys."""
        known = {each.name: record[each.name] for each in fields(cls) if each.name in record}
        known["finished"] = datetime.fromisoformat(record["finished"])
        return cls(**known)

    def changes_in_words(self) -> list[str]:
        """List what the run did besides writing rows."""
        said = changes_in_words(self.changes)
        said += [f"{self.rejected:,} rejected"] if self.rejected else []
        said += [f"added {name}" for name in self.columns_added]
        return said + [f"widened {name} to {kind}" for name, kind in self.columns_widened.items()]

    def parts_in_words(self) -> str:
        removed = f", {self.parts_removed:,} removed" if self.parts_removed else ""
        return f"{plural(self.parts_written, 'part')} written{removed}"


@dataclass(frozen=True, repr=False)
class History(Sequence[PastRun], Shown):
    """The recent runs of the output at `path`, newest first."""

    path: str
    runs: tuple[PastRun, ...]

    @overload
    def __getitem__(self, index: int) -> PastRun: ...
    @overload
    def __getitem__(self, index: slice) -> "History": ...
    def __getitem__(self, index: int | slice) -> "PastRun | History":
        return (
            History(self.path, self.runs[index]) if isinstance(index, slice) else self.runs[index]
        )

    def __len__(self) -> int:
        return len(self.runs)
