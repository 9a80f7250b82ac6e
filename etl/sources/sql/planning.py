"""Cut a scan into pages that hold every row once."""

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa
import sqlalchemy as sa

from etl.databases.model import Page, Paging
from etl.databases.sql_text import is_ordered
from etl.errors import UsageError
from etl.plan import Plan
from etl.sources.sql import bounds, keys, tally
from etl.sources.sql.bounds import Cut
from etl.sources.sql.keys import Key
from etl.sources.sql.scan import Scan
from etl.values.batches import row_bytes

# By default a table is cut into enough pages to keep the connections busy, none of them tiny,
# and none so large that trying it again costs much.
_USUAL_PAGES = 8
_FEWEST_ROWS = 10_000
# Each page becomes a file, which on HDFS costs as much as reading a few megabytes. So a result
# under this size gets one page for each connection.
_SMALL_BYTES = 16 << 20
_MOST_ROWS = 1_000_000
_MOST_BYTES = 256 << 20
# Without an index each page scans the whole table.
_USUAL_SCANS = 4
_MOST_SCANS = 24
# Above this many rows the statistics stand in for a count: for default pages, and for sized ones.
_TRUSTED_ROWS = {False: 500_000, True: 10_000_000}
# Fewer rows come in key order however they are stored, since that costs the server little.
_FEWEST_TO_SCAN = 50_000


def plan(scan: Scan, paging: Paging, checked_later: bool) -> Plan[Page]:
    """Plan the pages, with notes on how they were chosen.

    `checked_later` says that a job will compare the rows that it reads with the server's count.
    """
    if paging.method == "offset":
        pages, notes = _by_offset(scan, paging)
    else:
        try:
            pages, notes = _by_range(scan, paging, checked_later)
        except sa.exc.DBAPIError as error:
            if not scan.database.flavour.is_incomparable(error):
                raise
            pages, notes = [Page("", 0)], ["One page, because the server cannot compare the keys."]
    rows = replace(scan.rows, columns=scan.names(scan.columns))
    written = (replace(page, sql=scan.sql.render(page.of(rows))) for page in pages)
    return Plan(tuple(written), (*notes, *scan.relation.notes, *scan.database.address.notes))


def _page_count(scan: Scan, paging: Paging, rows: int) -> int:
    if paging.rows_per_split:
        wanted = math.ceil(rows / paging.rows_per_split)
    else:
        share = rows / scan.size.rows if scan.where and scan.size.rows else 1
        is_small = rows * row_bytes(scan.schema) < _SMALL_BYTES
        usual = min(scan.readers, _USUAL_PAGES) if is_small else _USUAL_PAGES
        wanted = paging.splits or max(
            min(usual, rows // _FEWEST_ROWS),
            math.ceil(rows / _MOST_ROWS),
            math.ceil(min(share, 1) * scan.size.bytes / _MOST_BYTES),
        )
    return max(1, min(wanted, rows))


def _by_offset(scan: Scan, paging: Paging) -> tuple[list[Page], list[str]]:
    if word := scan.volatile or scan.unrepeatable:
        return [Page("", scan.total)], [_unrepeatable(word)]
    first = keys.named(scan, paging.split_by).columns if paging.split_by else ()
    total = [k for k in keys.from_indexes(scan, unique=True) if not scan.count_nulls(k.columns)]
    if total:
        order = scan.names((*first, *total[0].columns))
        note = f"Offset pages ordered by {total[0]}, because {total[0].reason}."
    else:
        order = (*scan.names(first), *(t for c in scan.columns for t in scan.sql.sort_terms(c)))
        note = "Offset pages ordered by every selected column, because there is no unique key."
    order = tuple(dict.fromkeys(order))
    rows = scan.total
    count = _page_count(scan, paging, rows)
    step = paging.rows_per_split
    starts = range(0, count * step, step) if step else [i * rows // count for i in range(count)]
    pages = [
        Page("", end - start, "offset", None, order, start, end - start)
        for start, end in itertools.pairwise([*starts, rows])
        if end > start
    ]
    return pages or [Page("", 0)], [note]


def _unrepeatable(word: str) -> str:
    return f"One page, because with {word} each run of the query may give other rows."


def _why_one_statement(scan: Scan, paging: Paging) -> str | None:
    """Say why the rows are not to be cut, however many there are."""
    # Where the user gave a size, the rows are counted all the same, so that the plan shows it.
    if not paging.sized and (cause := scan.volatile):
        return _unrepeatable(cause)
    if not paging.split_by and (cause := scan.unrepeatable):
        return f"{_unrepeatable(cause)} If it cannot, pass split_by."
    if paging.sized or paging.split_by or not (query := scan.relation.definition):
        return None
    if is_ordered(query):
        return "One page, to keep the order that the query asks for."
    if re.search(r"(?i)\bgroup\s+by\b", query):
        return "One page, because each page would run the GROUP BY again."
    if not (paging.asked or scan.countable):
        return (
            "One page, because no snapshot covers this view or query. "
            "To read it in pages, pass split_by or splits."
        )
    return None


def _by_range(scan: Scan, paging: Paging, checked_later: bool) -> tuple[list[Page], list[str]]:
    chosen = keys.named(scan, paging.split_by) if paging.split_by else None
    if reason := _why_one_statement(scan, paging):
        return [Page("", 0)], [reason]

    exact = bool(scan.where) or scan.size.rows < _TRUSTED_ROWS[paging.sized]
    # To count a view or query is to run it, which a single page does not need.
    exact &= not (paging.splits == 1 and scan.relation.definition)
    rows = scan.total if exact else scan.size.rows
    count = _page_count(scan, paging, rows)
    may_scan = not chosen and (count == 1 or scan.in_snapshot)
    # Pages that walk an index pass over the rows that a filter leaves out as well.
    passed = rows if count == 1 else max(rows, scan.size.rows)
    cheaper = _cheaper_than_key(scan, paging, passed) if may_scan else None
    if count == 1:
        if cheaper:
            return [Page("", rows)], [
                f"One page holds every row, unsorted, because {cheaper.reason}."
            ]
        key = chosen or next(iter(keys.from_indexes(scan, unique=True)), None)
        order = scan.names(key.columns) if key and key.unique else ()
        why = f" Its key is {key}, because {key.reason}." if key else ""
        return [Page("", rows, order=order)], [f"One page holds every row.{why}"]
    if cause := scan.volatile:
        return [Page("", rows)], [_unrepeatable(cause)]
    if (cut := _best_cut(scan, paging, chosen or cheaper, rows, count, exact)) is None:
        if paging.method == "range":
            raise UsageError("No column has a type that ranges can use. Leave paging out.")
        return [Page("", rows)], ["One page, because no column has a type that ranges can use."]

    # Between the integers or addresses of a table, no collation or conversion can lose a row.
    by_integers = not scan.relation.definition and all(
        pa.types.is_integer(column.type) or column is scan.relation.address
        for column in cut.key.columns[: cut.width]
    )
    pages = [replace(page, checked=paging.asked or not by_integers) for page in _ranges(scan, cut)]
    check_now = not (scan.countable or (by_integers and checked_later))
    if len(pages) > 1 and pages[0].checked and check_now:
        counts = tally.take(scan, pages)
        if counts and not counts.adds_up:
            return [Page("", counts.total)], [
                f"One page, because on the server the ranges of {cut.key} lose or repeat rows."
            ]
    return pages, _notes(scan, cut, count)


def _cheaper_than_key(scan: Scan, paging: Paging, rows: int) -> Key | None:
    """Return the physical address, if the server scans the table for less than its key costs."""
    address, unique = scan.relation.address, keys.from_indexes(scan, unique=True)
    if not (address and unique) or paging.method != "auto" or rows < _FEWEST_TO_SCAN:
        return None
    selected = replace(scan.rows, columns=scan.names(scan.columns))
    why = scan.catalogue.prefers_addresses(selected, scan.names(unique[0].columns), scan.size)
    reason = f'{why}. For key order, pass paging="range"'
    return Key((address,), reason, indexed=True) if why else None


def _best_cut(
    scan: Scan, paging: Paging, chosen: Key | None, rows: int, count: int, exact: bool
) -> Cut | None:
    """Try the keys in order of preference, until one gives even pages."""
    best: Cut | None = None
    for key in [chosen] if chosen else itertools.islice(_candidates(scan), 5):
        most = _MOST_SCANS if paging.sized else _USUAL_SCANS
        pages = count if key.indexed else min(count, most)
        cut = _cut_without_reading(scan, paging, key, rows, pages)
        cut = cut or bounds.cut(scan, key, rows, pages, exact)
        if best is None or cut.largest < best.largest:
            best = cut
        if cut.largest <= 2 * math.ceil(rows / pages):
            break
    return best


def _cut_without_reading(scan: Scan, paging: Paging, key: Key, rows: int, pages: int) -> Cut | None:
    if key.columns[0] is not scan.relation.address:
        is_rough = rows >= _TRUSTED_ROWS[False] and not paging.rows_per_split
        return bounds.equal_steps(scan, key, rows, pages) if is_rough else None
    # The rows that a filter picks out may all be in a few blocks.
    if scan.where and rows < scan.size.rows / 2:
        return None
    places = scan.sql.address_bounds(scan.size, pages)
    return Cut(key, places, [rows // (len(places) + 1)] * (len(places) + 1)) if places else None


def _candidates(scan: Scan) -> Iterator[Key]:
    yield from keys.from_indexes(scan, unique=True)[:2]
    address = scan.relation.address
    if address and (scan.in_snapshot or not scan.database.flavour.snapshots):
        reason = "it is the physical row address, and no unique index serves"
        # An address that needs a snapshot is no index, so ORDER BY would sort each page.
        yield Key((address,), reason, indexed=True, unique=not scan.database.flavour.snapshots)
    yield from keys.from_indexes(scan, unique=False)[:2]
    yield from keys.from_values(scan)


def _ranges(scan: Scan, cut: Cut) -> list[Page]:
    key = cut.key.columns[: cut.width]
    order = scan.names(cut.key.columns) if cut.key.unique else ()
    page = Page("", 0, "key", order=order)
    if key[0] is scan.relation.address:
        page = replace(page, kind="address", version=scan.catalogue.version(scan.relation))
    # A comparison on a leading column can be true although a later one is NULL.
    present = scan.not_null(key) if len(key) > 1 or not cut.bounds else ()
    conditions = []
    for low, high in itertools.pairwise([None, *cut.bounds, None]):
        ends = [scan.compare(key, sign, end) for sign, end in ((">=", low), ("<", high)) if end]
        conditions.append(" AND ".join([*ends, *present]))
    sizes = list(cut.sizes)
    if cut.nulls:
        conditions.append(f"({scan.has_null(key)})")
        sizes.append(cut.nulls)
    elif page.kind == "key" and (not order or any(column.nullable for column in key)):
        # The server has found no NULL, so one that comes later does not need a page of its own.
        # Only a unique key that forbids them goes without the OR, which would cost it its index.
        conditions[-1] = f"({conditions[-1]} OR {scan.has_null(key)})"
    return [
        replace(page, condition=condition or None, estimated_rows=size)
        for condition, size in zip(conditions, sizes, strict=True)
    ]


def _notes(scan: Scan, cut: Cut, wanted: int) -> list[str]:
    key = cut.key
    notes = [f"Ranges of the key {key}, because {key.reason}."]
    if cut.nulls:
        notes.append(f"The last page holds the {cut.nulls:,} rows whose key is NULL.")
    if len(cut.sizes) + bool(cut.nulls) < wanted and not key.unique:
        why = "its values repeat" if key.indexed else "without an index each scans every row"
        notes.append(f"There are fewer than {wanted:,} pages, because {why}.")
    return notes
