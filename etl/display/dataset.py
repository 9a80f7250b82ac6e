"""A dataset's sources, steps and schema, worked out without running it."""

from dataclasses import dataclass

from etl.dataset import Dataset
from etl.dataset.dataset import query_of
from etl.display.card import Card, Grid, ends
from etl.engine.plan.query import Query
from etl.engine.plan.scan import Scan
from etl.errors import EtlError, plural
from etl.source import Guess


@dataclass(frozen=True, eq=False)
class _NotedScan(Scan):
    """A scan whose outline goes on to say what is read."""

    notes: tuple[str, ...] = ()

    def outline(self) -> list[str]:
        return [*super().outline(), *(f"  {note}" for note in self.notes)]


def dataset_card(dataset: Dataset) -> Card:
    try:
        query = query_of(dataset)
        schema = query.schema()
        provisional = Guess.TYPES in query.guess
        title, lines = _outline(_with_notes(query))
    except EtlError as error:
        title, lines = _outline(dataset._query)
        return Card(title, [*lines, f"It cannot run: {error}"])
    if schema is None:
        lines.append("The columns follow from a function, and are found when it runs.")
        return Card(title, lines)
    rows = [(field.name, str(field.type) + " not null" * (not field.nullable)) for field in schema]
    kind = "type (provisional: from a sample)" if provisional else "type"
    return Card(title, lines, grids=[Grid(["column", kind], ends(rows, 60))])


def _outline(query: Query) -> tuple[str, list[str]]:
    first, *rest = query.outline()
    return f"Dataset: {first}", [line or "..." for line in ends(rest, 60)]


def _with_notes(query: Query) -> Query:
    """Keep the steps as the user wrote them, and note what a job would push down to each source."""
    pushed = iter(query.pushed_down().node.scans)
    return query.with_scans(lambda scan: _NotedScan(scan.source, notes=_notes(scan, next(pushed))))


def _notes(scan: Scan, pushed: Scan) -> tuple[str, ...]:
    whole, read = scan.schema().names, pushed.schema().names
    columns = f"reads {len(read):,} of {plural(len(whole), 'column')}: {', '.join(read)}"
    rows = None if pushed.offered is None else scan.source.describe_filter(pushed.offered)
    return (columns if len(read) < len(whole) else "reads every column", *filter(None, [rows]))
