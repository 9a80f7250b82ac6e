"""The size of batches: what rows take in memory, and how batches are joined and halved."""

from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import chain, islice
from typing import TypeVar

import pyarrow as pa

BATCH_BYTES = 4 << 20
"""About how much a reader yields at a time, once decoded."""
BATCH_ROWS = 1 << 16
_OFFSET_BYTES = 4

Items = TypeVar("Items", bound=pa.Array)
"""Anything that has a length and can be sliced."""
Outcome = TypeVar("Outcome")


def row_bytes(fields: Iterable[pa.Field]) -> int:
    """Count the bytes that a row takes even if it is all NULL."""
    return sum(slot_bytes(field.type) for field in fields)


def slot_bytes(kind: pa.DataType) -> int:
    """Count the bytes that each value of a type takes, without its text or its list's items."""
    kind = getattr(kind, "storage_type", kind)
    if pa.types.is_struct(kind):
        return 1 + row_bytes(kind)
    if pa.types.is_fixed_size_list(kind):
        return int(kind.list_size * slot_bytes(kind.value_type))
    try:
        return max(1, int(kind.bit_width) // 8)
    except ValueError:  # The type has no fixed width.
        return _OFFSET_BYTES


def rows_per_batch(table: pa.Table) -> int:
    """Count how many of a table's rows make a batch."""
    return max(1, BATCH_BYTES * len(table) // max(int(table.nbytes), 1))


def _memory(table: pa.Table) -> int:
    # A filtered or sliced table may be far smaller than the objects that carry it.
    return int(max(table.nbytes, 512 * table.num_columns))


def no_columns(rows: int) -> pa.Table:
    """Make a table that has nothing but a row count."""
    return pa.Table.from_arrays([pa.nulls(rows)], names=[""]).select([])


def _joined(tables: list[pa.Table]) -> pa.Table:
    """Unlike `concat_tables`, keep the rows of tables without columns, as a count reads them."""
    if tables[0].num_columns:
        return pa.concat_tables(tables)
    return no_columns(sum(map(len, tables)))


def gathered(
    tables: Iterable[pa.Table],
    size: int,
    weigh: Callable[[pa.Table], int] = _memory,
    join: Callable[[list[pa.Table]], pa.Table] = _joined,
) -> Generator[pa.Table, None, None]:
    """Join neighbouring tables until together they weigh `size`, by default in bytes."""
    held: list[pa.Table] = []
    total = 0

    def drained() -> pa.Table:
        """Keep no reference, so that the rows are freed as soon as the caller is done."""
        table = join(held)
        held.clear()
        return table

    for table in tables:
        held.append(table)
        if (total := total + weigh(table)) >= size:
            yield drained()
            total = 0
    if held:
        yield drained()


def refilled(tables: Iterable[pa.Table], size: int) -> Iterator[pa.Table]:
    """Join batches that filters have left small, for a step that pays a price for each.

    The first go on at once, so that one who wants a few rows reads at most twice what they take.
    """
    stream = iter(tables)
    for doublings, first in enumerate(stream):
        yield from gathered(chain([first], islice(stream, 2**doublings - 1)), size)


def at_least_one(tables: Iterable[pa.Table], empty: pa.Table) -> Iterator[pa.Table]:
    """Yield the tables or, if there is none, an empty one that carries their schema."""
    stream = iter(tables)
    yield next(stream, empty)
    yield from stream


def in_halves(
    items: Items, attempt: Callable[[Items], Outcome | None]
) -> Iterator[tuple[Items, Outcome | None]]:
    """Halve items for as long as `attempt` gives None, and yield each run with its outcome.

    The runs come in order. One whose outcome is still None is a single item.
    """
    outcome = attempt(items)
    if outcome is not None or len(items) < 2:
        yield items, outcome
    else:
        yield from in_halves(items[: len(items) // 2], attempt)
        yield from in_halves(items[len(items) // 2 :], attempt)
