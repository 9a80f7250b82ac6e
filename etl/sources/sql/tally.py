"""Have the server show that the pages hold each row once, while others may be writing.

The rows of the whole and those of each page are counted in one statement, and so at one moment.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from etl.databases.model import Page
from etl.databases.transport import Reading
from etl.sources.sql.scan import Scan

# Some databases take at most 500 terms in a UNION.
_TERMS_PER_STATEMENT = 200
# Each sum costs a comparison for every row.
_MOST_SUMS = 32


@dataclass(frozen=True)
class Tally:
    """The rows that each page's filter gives, and the rows of the whole.

    For a view or query, `belong` says how many rows of the whole meet each page's condition.
    """

    pages: tuple[int, ...]
    total: int
    belong: tuple[int, ...] | None = None

    @property
    def adds_up(self) -> bool:
        return sum(self.pages) == self.total and self.belong in (None, self.pages)


def take(scan: Scan, pages: Sequence[Page]) -> Tally | None:
    """Count the rows, or return None if writes kept the counts from showing anything."""
    tally = _count(scan, pages)
    at_once = scan.database.flavour.snapshots or scan.database.flavour.statement_snapshots
    if tally.adds_up or (at_once and len(pages) < _TERMS_PER_STATEMENT):
        return tally
    # The counts saw several moments, so writes may explain them, but not the same ones twice.
    return tally if _count(scan, pages) == tally else None


def unexplained_count(scan: Scan, pages: Sequence[Page], read: Sequence[int]) -> int | None:
    """Return the server's count if the rows that were `read` differ by more than writes explain."""
    if sum(read) == scan.total:
        return None
    if scan.countable:
        return scan.total
    if (tally := take(scan, pages)) is None:
        return None
    if not tally.adds_up:
        return tally.total
    if tally.total != scan.total:
        return None
    # The counts show no write. So the page that is furthest off is counted and read again, both
    # at one moment.
    if not scan.database.flavour.freeze(scan.connection, scan.relation):
        return None
    page = max(zip(pages, read, tally.pages, strict=False), key=lambda p: abs(p[1] - p[2]))[0]
    expected = scan.count(str(page.condition))
    batches = scan.database.read(
        Reading(scan.connection, scan.sql, page.of(scan.rows), scan.columns)
    )
    return None if sum(len(arrays[0]) for arrays in batches) == expected else tally.total


def _count(scan: Scan, pages: Sequence[Page]) -> Tally:
    # A server may move a filter into a query and change its meaning, so that one page's loss
    # cancels another's gain. It cannot do that with a CASE.
    by_page = bool(scan.relation.definition) and len(pages) <= _MOST_SUMS
    sums = [f"SUM(CASE WHEN {page.condition} THEN 1 ELSE 0 END)" for page in pages if by_page]
    # Each term gives one row, which starts with its number.
    terms = [replace(scan.rows, columns=("0", "COUNT(*)", *sums))] + [
        replace(page.of(scan.rows), columns=(str(number), "COUNT(*)", *["0"] * len(sums)), order=())
        for number, page in enumerate(pages, 1)
    ]
    found: list[list[int]] = []
    for start in range(0, len(terms), _TERMS_PER_STATEMENT):
        some = map(scan.sql.render, terms[start : start + _TERMS_PER_STATEMENT])
        rows = scan.connection.exec_driver_sql(" UNION ALL ".join(some)).fetchall()
        found += ([int(value or 0) for value in row] for row in rows)
    (_, total, *belong), *others = sorted(found)
    return Tally(tuple(row[1] for row in others), total, tuple(belong) if by_page else None)
