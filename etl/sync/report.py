"""What a run of many tables reports."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from etl.counters import changes_of
from etl.display.card import Card, Grid
from etl.errors import EtlError, UsageError, plural
from etl.result import Result

Status = Literal["published", "planned", "staged", "failed", "skipped"]


@dataclass(frozen=True)
class TableOutcome:
    """How one table's part of a run ended.

    Attributes
    ----------
    status
        "published", "failed", or in a dry run "planned". A table that another's failure held back
        is "staged", or "skipped" if it was not read.
    action
        "mirror", "copy" for a mirror that is copied whole, or else the table's mode.
    result
        What was written, or would be.
    error
        Why it failed.
    """

    status: Status
    action: str | None = None
    result: Result | None = None
    error: str | None = None

    def facts(self) -> dict[str, Any]:
        """Return the figures in brief, as JSON values."""
        facts: dict[str, Any] = {"status": self.status, "action": self.action}
        if result := self.result:
            facts |= {"path": result.path, "rows": result.rows, **changes_of(result.counters)}
        return facts | ({"error": self.error} if self.error else {})


@dataclass(frozen=True, repr=False)
class SyncResult:
    """The outcome of `etl.sync`: a `TableOutcome` for each of the `tables`, by name.

    Examples
    --------
    >>> _ = open("shop.toml", "w").write('source = "sqlite:///shop.db"\\ntarget = "lake/{table}"')
    >>> orders = etl.sync("shop.toml").tables["orders"]
    >>> orders.status, orders.action, orders.result.rows
    ('published', 'mirror', 100)
    """

    tables: Mapping[str, TableOutcome]
    seconds: float

    def _card(self) -> Card:
        counts = Counter(each.status for each in self.tables.values())
        title = ", ".join(f"{count:,} {status}" for status, count in counts.items())
        rows = [{"table": name} | each.facts() for name, each in self.tables.items()]
        header = ["table", "status", "action", "rows"]
        results = (each.result for each in self.tables.values() if each.result)
        header += dict.fromkeys(w for r in results for w, n in changes_of(r.counters).items() if n)
        cells = [[row.get(name) for name in (*header, "path")] for row in rows]
        grid = Grid(["written" if name == "rows" else name for name in (*header, "path")], cells)
        return Card(f"{plural(len(rows), 'table')} in {self.seconds:.2f} s: {title}", grids=[grid])

    def __repr__(self) -> str:
        return self._card().text()

    def _repr_html_(self) -> str:
        return self._card().html()


class SyncError(EtlError):
    """Some tables of a sync failed. Its `result` tells what became of each.

    Examples
    --------
    >>> settings = 'source = "sqlite:///shop.db"\\ntarget = "lake/{table}"\\nwhere = "no > 1"'
    >>> _ = open("shop.toml", "w").write(settings)
    >>> try:
    ...     etl.sync("shop.toml")
    ... except etl.SyncError as error:
    ...     print(error.result.tables["orders"].status)
    failed
    """

    result: SyncResult


class SyncUsageError(SyncError, UsageError):
    """Each table that failed has a wrong setting, and nothing was published."""
