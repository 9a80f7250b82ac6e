"""Which of the rows with one key stays in a merge."""

import enum
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from etl.counters import counter
from etl.errors import EtlError, UsageError
from etl.ops.aggregate import group_starts
from etl.ops.aggregate.keys import comparable, key_order
from etl.values.arrays import Vector, to_arrow, to_integers, to_numpy, whole

ROWS_INSERTED = "ROWS_INSERTED"
ROWS_REPLACED = "ROWS_REPLACED"
ROWS_REMOVED = "ROWS_REMOVED"

KIND = "kind of row in this merge"


class Kind(enum.IntEnum):
    """The values of the column `KIND`. A `READ` row is only the key of a row that was read."""

    EARLIER = 0
    READ = 1
    NEW = 2


@dataclass(frozen=True)
class Newest:
    """The rule of one merge.

    Attributes
    ----------
    cursor, current
        As in `Changes`, for all sources together. There is no cursor if they have none in common.
    traced_by
        The key columns that `READ` rows have. Earlier rows that match one are out of date.
    renews_all
        Whether each earlier key must have a new row, since any of them may be out of date.
    """

    url: str
    key: tuple[str, ...]
    cursor: str | None = None
    current: bool = False
    traced_by: tuple[str, ...] = ()
    renews_all: bool = False

    def __call__(self, table: pa.Table) -> pa.Table:
        """Keep one row of each key. A group's rows are adjacent, in the order they came in."""
        table, outdated = self._without_read(table)
        is_new = to_integers(whole(table[KIND])) == Kind.NEW
        table = table.drop_columns([KIND])
        if not table.num_rows:
            return table
        starts = group_starts(table, self.key)
        sizes = np.diff(starts, append=table.num_rows)
        new_rows = np.add.reduceat(is_new, starts, dtype=np.int64)
        self._check_new(table, new_rows)

        order = np.arange(table.num_rows)
        if self.cursor in table.column_names:
            values = comparable(table[self.cursor])
            preferred = (is_new & (self.current or self.renews_all)).astype(np.int8) - outdated
            ranks = [to_arrow(np.repeat(starts, sizes)), to_arrow(preferred)]
            ranked = key_order([*ranks, values.is_valid(), values], len(order), distinct=False)
            order = to_numpy(ranked, np.int64)

        # New rows take the place of all earlier ones, unless they have to compete by their cursor.
        compete = (new_rows == 0) | bool(self.cursor and not self.current)
        if (contested := compete & (sizes - new_rows > 1)).any():
            rivals = np.repeat(contested, sizes) & ~is_new & ~outdated
            self._check_versions(table.take(to_arrow(order[rivals[order]])))

        winners = order[starts + sizes - 1]
        winners = winners[~outdated[winners]]
        inserted = int(is_new[starts].sum())
        counter(ROWS_INSERTED, inserted)
        counter(ROWS_REPLACED, int(is_new[winners].sum()) - inserted)
        counter(ROWS_REMOVED, int((~is_new).sum()) + inserted - len(winners))
        return table.take(to_arrow(winners))

    def _without_read(self, table: pa.Table) -> tuple[pa.Table, Vector]:
        """Take out the `READ` rows, and flag the rows that they put out of date."""
        if not self.traced_by:
            return table, np.zeros(table.num_rows, bool)
        kinds, starts = to_integers(whole(table[KIND])), group_starts(table, self.traced_by)
        is_read = kinds == Kind.READ
        was_read = np.logical_or.reduceat(is_read, starts)
        outdated = np.repeat(was_read, np.diff(starts, append=len(kinds))) & (kinds == Kind.EARLIER)
        rows = np.flatnonzero(~is_read)
        if self.traced_by != self.key:
            keys = table.select(self.key).take(to_arrow(rows)).columns
            rows = rows[to_numpy(key_order(keys, len(rows), distinct=False), np.int64)]
        return table.take(to_arrow(rows)), outdated[rows]

    def _check_new(self, table: pa.Table, new_rows: Vector) -> None:
        """Raise for a key that has too few new rows, or too many."""
        if self.renews_all and not new_rows.all():
            raise untraced(self.url, self.key)
        unranked = self.cursor and self.cursor not in table.column_names and not self.current
        if unranked and new_rows.max() > 1:
            raise EtlError(
                f'Cannot merge: several new rows share a key, and without the column "{self.cursor}'
                '" nothing says which is newest. Keep that column in the output.'
            )

    def _check_versions(self, earlier: pa.Table) -> None:
        """Raise unless the cursor puts one earlier row of each key above the others."""
        ranked = self.cursor in earlier.column_names
        ties = group_starts(earlier, [*self.key, *([str(self.cursor)] if ranked else [])])
        lasts = np.append(group_starts(earlier, self.key), len(earlier))[1:] - 1
        if not np.isin(lasts, ties).all():
            raise UsageError(
                f"Cannot merge into {self.url}: several of its rows have the same "
                f"{', '.join(self.key)}, and no cursor shows them to be versions of one row, so a "
                "merge would drop all but one. Nothing was changed. Pass a key= that tells the "
                'rows apart, or add the new ones with mode="append".'
            )


def untraced(url: str, key: tuple[str, ...]) -> UsageError:
    return UsageError(
        f"Cannot merge into {url}: rows that it took from the table have changed or gone, and "
        f"after this job's steps the key ({', '.join(key)}) does not say which of its rows came "
        "from them, so old versions could stay. Nothing was changed. Pass a key= that is unique in "
        'the table and that the steps leave unchanged, or write all rows with mode="overwrite".'
    )
