"""Find key values that cut the rows into even pages. The database does every comparison."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from etl.databases.model import Bound, Select, Size
from etl.sources.sql.keys import Key
from etl.sources.sql.scan import Scan

# With this many sampled rows in each, pages differ in size by about 3%.
SAMPLES_PER_PAGE = 1000
# Integers are evenly spread if this many rows span about as many values, at each of these places.
_ROWS_PER_PROBE, _PROBES, _UNEVENNESS = 1000, 12, 1.25


@dataclass(frozen=True)
class Cut:
    """Ascending bounds, the rows before, between and after them, and the rows with a NULL."""

    key: Key
    bounds: Sequence[Bound]
    sizes: Sequence[int]
    nulls: int = 0
    width: int | None = None
    """How many of the key's columns decide a row's page, if not all."""

    @property
    def largest(self) -> int:
        """The rows in the largest page."""
        return max(*self.sizes, self.nulls)


def cut(scan: Scan, key: Key, rows: int, pages: int, exact: bool) -> Cut:
    """Cut about `rows` rows into about `pages` pages. `exact` says that they were counted."""
    nulls = scan.count_nulls(key.columns)
    keyed = max(rows - nulls, 0)
    pages = max(1, -(-keyed * pages // max(rows, 1)))
    if pages == 1:
        return Cut(key, [], [keyed], nulls)
    present = replace(scan.rows, where=(*scan.where, *scan.not_null(key.columns)))
    fraction = SAMPLES_PER_PAGE * pages / keyed
    # A sample of blocks could miss the few that hold the rows of a narrow filter.
    size = scan.size if rows >= scan.size.rows / 10 else Size()
    sample = scan.sql.sample(present, fraction, size, pages) if fraction < 0.5 else None
    # A sample that changes the source reads only some blocks, and so beats a walk of the index.
    skips_blocks = sample is not None and sample.source != present.source
    if key.indexed and key.unique and (exact or not skips_blocks):
        bounds, sizes = _walk(scan, key, present, keyed, pages, exact)
    else:
        # Where the database cannot sample, every key comes, and only some are kept.
        stride = 1 if sample else max(1, int(1 / fraction))
        bounds, sizes = _quantiles(scan, key, sample or present, stride, keyed, pages)
    return Cut(key, bounds, sizes, nulls)


def equal_steps(scan: Scan, key: Key, rows: int, pages: int) -> Cut | None:
    """Cut evenly spread integers by arithmetic, which takes a few probes and no walk."""
    first = key.columns[:1]
    if scan.where or not (key.indexed and pa.types.is_integer(first[0].type)):
        return None
    (name,) = names = scan.names(first)
    low, high = (
        scan.run(replace(scan.rows, columns=(f"{end}({name})",)))[0][0] for end in ("MIN", "MAX")
    )
    if not (isinstance(low, int) and isinstance(high, int)):
        return None
    span = high - low + 1
    expected = span * _ROWS_PER_PROBE / rows
    for probe in range(_PROBES):
        start = low + span * (2 * probe + 1) // (2 * _PROBES)
        ahead = Select(scan.relation.sql, names, (f"{name} >= {start}",), names, _ROWS_PER_PROBE, 1)
        found = scan.run(ahead)
        if not (found and expected / _UNEVENNESS < found[0][0] - start < expected * _UNEVENNESS):
            return None
    nulls = scan.count_nulls(first)
    bounds = [(str(low + span * page // pages),) for page in range(1, pages)]
    return Cut(key, bounds, [rows // pages] * pages, nulls, width=1)


def _expressions(scan: Scan, key: Key) -> tuple[str, ...]:
    # Aliases keep ORDER BY from taking an expression for the column of the same name.
    pairs = enumerate(zip(key.columns, scan.names(key.columns), strict=True))
    return tuple(f"{str(c.bound).format(name)} AS etl_bound_{i}" for i, (c, name) in pairs)


def _bound(scan: Scan, row: Sequence[Any]) -> Bound | None:
    literals = [scan.database.literal(value) for value in row]
    return None if None in literals else tuple(map(str, literals))


def _walk(
    scan: Scan, key: Key, present: Select, rows: int, pages: int, exact: bool
) -> tuple[list[Bound], list[int]]:
    """Step along the index from each bound to the next, which reads it once in all."""
    names = scan.names(key.columns)
    bounds: list[Bound] = []
    places = [0]
    # An estimate may be too low, so then the walk goes on until the index ends.
    for page in range(1, pages) if exact else itertools.count(1):
        place = page * rows // pages
        after = (scan.compare(key.columns, ">", bounds[-1]),) if bounds else ()
        skip = place - places[-1] - bool(bounds)
        step = Select(present.source, names, (*present.where, *after), names, skip, limit=1)
        inner = scan.sql.subquery(scan.sql.render(step))
        found = scan.run(Select(inner, _expressions(scan, key)))
        if not found:
            rows = place
            break
        if bound := _bound(scan, found[0]):
            bounds.append(bound)
            places.append(place)
    return bounds, [end - start for start, end in itertools.pairwise([*places, rows])]


def _quantiles(
    scan: Scan, key: Key, sample: Select, stride: int, rows: int, pages: int
) -> tuple[list[Bound], list[int]]:
    """Have a sample sorted, and cut it only where the value changes."""
    ordered = replace(sample, columns=_expressions(scan, key), order=scan.names(key.columns))
    result = scan.connection.exec_driver_sql(
        scan.sql.render(ordered), execution_options={"stream_results": True}
    )
    values: list[Sequence[Any]] = list(itertools.islice(result, 0, None, stride))
    # Where the first column is varied enough, it spares the server a comparison for every row.
    runs = (len(list(run)) for _, run in itertools.groupby(values, key=lambda row: row[0]))
    if max(runs, default=0) * 20 * pages < len(values):
        values = [row[:1] for row in values]
    starts = [0]
    bounds: list[Bound] = []
    place = current = 0
    for value, run in itertools.groupby(values):
        length = len(list(run))
        # A value goes to the page that its middle falls in, so a frequent one stands alone.
        page = int((place + length / 2) * pages / len(values))
        if not place:
            current = page
        elif page > current and (bound := _bound(scan, value)):
            bounds.append(bound)
            starts.append(place)
            current = page
        place += length
    spans = itertools.pairwise([*starts, len(values)])
    return bounds, [round((end - start) * rows / max(len(values), 1)) for start, end in spans]
