"""Cut an order into ranges of about equal bytes, from samples, and find the range of each row."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.ops.partitioner import Partitioner, Place
from etl.ops.sort.order import Keys
from etl.values.arrays import (
    Vector,
    byte_lengths,
    is_bytes,
    list_offsets,
    offsets_of,
    present,
    to_arrow,
    to_flags,
    to_integers,
    whole,
)
from etl.values.spelling import is_list
from etl.values.taking import Taker

_SAMPLE_ROWS = 128
_SAMPLE_BYTES = 64 << 10


@dataclass(frozen=True)
class Sample:
    """The keys of some `rows` of a run, each of which stands for an equal share of its bytes."""

    keys: Keys
    rows: Vector
    run_rows: int
    run_bytes: int


def sample(table: pa.Table, keys: Sequence[pa.ChunkedArray], descending: Sequence[bool]) -> Sample:
    """Cut a table into stretches of equal bytes, and pick a row from each."""
    key_bytes = sum(key.nbytes for key in keys) // len(table)
    count = min(_SAMPLE_ROWS, 1 + _SAMPLE_BYTES // (1 + key_bytes))
    # Rows at even distances would all agree where keys come round in cycles. The seed is taken
    # from the rows, so that runs differ, and yet the same job cuts the same parts.
    first_row = pa.concat_batches(table.slice(0, 1).to_batches())
    seed = zlib.crc32(first_row.serialize())
    shares = (np.arange(count) + np.random.default_rng(seed).random(count)) / count
    ends = np.cumsum(_row_bytes(table))
    rows = np.searchsorted(ends, shares * ends[-1])
    picked = Keys.of([key.take(to_arrow(rows)) for key in keys], descending)
    return Sample(picked, rows, len(table), table.nbytes)


def _row_bytes(table: pa.Table) -> Vector:
    """Estimate the bytes of each row. Those of a column are shared out by its values' lengths."""
    sizes = np.ones(len(table))
    for column in table.columns:
        if is_bytes(column.type):
            lengths = np.concatenate([byte_lengths(chunk) for chunk in column.chunks]) + 4
        elif is_list(column.type):
            lengths = np.concatenate([np.diff(list_offsets(chunk)) for chunk in column.chunks]) + 1
        else:
            sizes += column.nbytes / len(table)
            continue
        sizes += lengths * (column.nbytes / lengths.sum())
    return sizes


@dataclass(frozen=True)
class Ranges(Partitioner):
    """Gives each reducer a range of the order. Each run that it splits must be sorted already.

    A row's number in the source is its last key, so the rows of one key may span many reducers.

    Attributes
    ----------
    bounds
        The last keys of each range but the last. There are none without rows.
    starts
        For each map task, the number of its first row.
    by_row
        If not, all rows of a task have the number of its first. That is for a task that may run
        again and give its rows in another order, when some reducers already have theirs.
    """

    descending: tuple[bool, ...] = ()
    bounds: Keys | None = field(default=None, repr=False)
    starts: Sequence[int] = field(default=(), repr=False)

    by_row: bool = True

    needs_samples = True

    def fitted(self, samples: Sequence[Sequence[Sample | None]]) -> "Ranges":
        by_task = [list(filter(None, own)) for own in samples]
        if not (every := [each for own in by_task for each in own]):
            return self
        firsts = offsets_of(np.array([each.run_rows for each in every]))
        starts = firsts[offsets_of(np.array(list(map(len, by_task))))]
        rows = np.concatenate([at + each.rows for at, each in zip(firsts, every, strict=False)])
        keys = Keys.concat([each.keys for each in every]).numbered(self._numbers(rows, starts))
        counts = [len(each.rows) for each in every]
        weights = np.repeat(np.divide([each.run_bytes or 1 for each in every], counts), counts)
        order = keys.order()
        ends = np.cumsum(weights[order])
        cuts = np.searchsorted(ends, np.arange(1, self.count) * (ends[-1] / self.count))
        return replace(self, bounds=keys.take(order[cuts]), starts=starts.tolist())

    def reducers(self, keys: Sequence[pa.ChunkedArray], place: Place) -> Vector:
        if self.bounds is None:  # A task that ran again has found rows, where none had any.
            return np.zeros(len(keys[0]), np.int64)
        bounds, length = self.bounds, len(keys[0])
        table = Taker(pa.Table.from_arrays(list(keys), [""] * len(keys)))

        def look_up(rows: Vector) -> Vector:
            first = self.starts[place.task] + place.row
            numbers = self._numbers(first + rows, np.array(self.starts))
            own = Keys.of(table.take(rows).columns, self.descending)
            return _bounds_before(own.numbered(numbers), bounds)

        # In a sorted chunk, the rows between two that go to one reducer go there too.
        ends = np.cumsum([len(chunk) for chunk in keys[0].chunks if len(chunk)], dtype=np.int64)
        is_probe = np.zeros(length, bool)
        is_probe[:: math.isqrt(length // self.count) + 1] = True
        is_probe[ends - 1] = is_probe[ends[:-1]] = True
        probes = np.flatnonzero(is_probe)
        found, gaps = look_up(probes), np.diff(probes, append=length)
        reducers = np.repeat(found, gaps)
        doubtful = np.flatnonzero(np.repeat(np.diff(found, append=found[-1:]) != 0, gaps))
        reducers[doubtful] = look_up(doubtful)
        return reducers

    def _numbers(self, rows: Vector, starts: Vector) -> Vector:
        return rows if self.by_row else starts[np.searchsorted(starts, rows, side="right") - 1]


def _bounds_before(keys: Keys, bounds: Keys) -> Vector:
    """Count, for each row, the bounds that come before it.

    Most rows are settled by the first column. Those that equal a bound there go on to the next.
    """
    before = np.zeros(len(keys), np.int64)
    tied = np.arange(len(keys))
    # For each bound, the first that equals it in the columns so far.
    leaders = np.zeros(len(bounds), np.int64)
    for column, limits, down in zip(keys.columns, bounds.columns, keys.descending, strict=True):
        if len(tied) < len(column):
            column = column.take(to_arrow(tied))
        values = limits.drop_null().unique().sort()
        width = 2 * len(values) + 2
        steps = leaders * width + _ranks(limits, values, down)
        own = before[tied] * width + _ranks(column, values, down)
        before[tied] = found = np.searchsorted(steps, own)
        tied = tied[steps.take(found, mode="clip") == own]
        leaders = np.searchsorted(steps, steps)
    return before


def _ranks(column: pa.Array, values: pa.Array, descending: bool) -> Vector:
    """Number distinct sorted values and the gaps around them in turn, and look each row up."""
    highest = 2 * len(values)
    ranks = np.zeros(len(column), np.int64)
    if len(values) and len(column):
        places = to_integers(whole(pc.search_sorted(values, column))).view(np.int64)
        nearest = values.take(to_arrow(places.clip(0, len(values) - 1)))
        ranks = 2 * places + to_flags(pc.equal(nearest, column))
    return np.where(present(column), highest - ranks if descending else ranks, highest + 1)
