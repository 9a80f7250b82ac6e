"""Which of the rows with one key stays in a merge."""

import enum
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from etl.counters import counter
from etl.errors import EtlError, UsageError
from etl.incremental import Merge
from etl.ops.aggregate import group_starts
from etl.ops.aggregate.keys import comparable, key_order
from etl.values.arrays import Vector, is_true, to_arrow, to_integers, whole

ROWS_INSERTED = "ROWS_INSERTED"
ROWS_REPLACED = "ROWS_REPLACED"
ROWS_REMOVED = "ROWS_REMOVED"
ROWS_FLAGGED = "ROWS_FLAGGED"
KEYS_BEFORE = "keys that the output had"
KEYS_GONE = "keys that the source no longer has"

DELETED = "_deleted"
"""The column that `deletes="flag"` sets."""

# The columns that a merge adds to the keys which it shuffles.
KIND = "kind of row in this merge"
PLACE = "place of the row in this merge"
FLAGGED = "whether the row is flagged in this merge"
VALUES = "hash of the row's values in this merge"
VERDICT = "verdict of this merge"


class Kind(enum.IntEnum):
    """The values of `KIND`. Two are only keys: of a row that was `READ`, or that is `LISTED`."""

    EARLIER = 0
    LISTED = 1
    READ = 2
    NEW = 3


class Verdict(enum.IntEnum):
    """What becomes of a row that does not simply stay.

    A new row that equals the earlier one will `INHERIT` the columns that the source has dropped.
    """

    DROP = 0
    FLAG = 1
    INHERIT = 2


@dataclass(frozen=True)
class Newest:
    """The rule of one merge.

    Attributes
    ----------
    cursor, current
        As in `Changes`, for all sources together. There is no cursor if they have none in common.
    traced_by
        The key columns that `READ` and `LISTED` rows have. Earlier rows that match a `READ` one
        are out of date.
    sweeps
        Whether earlier rows are out of date unless they match a `LISTED` one.
    renews_all
        Whether each earlier key must have a new row, since any of them may be out of date.
    inherited
        The columns that only earlier rows have. With any, rows come with their `VALUES`.
    """

    url: str
    merge: Merge
    cursor: str | None = None
    current: bool = False
    traced_by: tuple[str, ...] = ()
    sweeps: bool = False
    renews_all: bool = False
    inherited: tuple[str, ...] = ()

    def __call__(self, table: pa.Table) -> pa.Table:
        """Return the `PLACE`, `VERDICT` and inherited values of the rows that do not simply stay.

        A group's rows are adjacent, in the order they came in.
        """
        table, outdated = self._without_bare_keys(table)
        is_new = to_integers(whole(table[KIND])) == Kind.NEW
        flagged = is_true(whole(table[FLAGGED]))
        starts = group_starts(table, self.merge.key)
        new_rows = np.add.reduceat(is_new, starts, dtype=np.int64)
        self._check_new(table, new_rows)
        winners = self._winners(table, starts, is_new, outdated, flagged)

        gone, was_live = outdated[winners], np.logical_or.reduceat(~is_new & ~flagged, starts)
        flags = self.merge.deletes == "flag"
        dropped = np.ones(len(table), bool)
        dropped[winners if flags else winners[~gone]] = False
        to_flag = winners[gone & ~flagged[winners] & flags]
        renewed = is_new[winners] & ~is_new[starts]
        counter(ROWS_INSERTED, int((is_new[winners] & ~was_live).sum()))
        counter(ROWS_REPLACED, int((is_new[winners] & was_live).sum()))
        counter(ROWS_REMOVED, int((dropped & ~is_new).sum() - renewed.sum()))
        counter(ROWS_FLAGGED, len(to_flag))
        counter(KEYS_BEFORE, int(was_live.sum()))
        counter(KEYS_GONE, int((gone & was_live).sum()))

        # The last earlier row of a key stands just before the new ones.
        heirs, latest = (
            winners[renewed],
            (np.append(starts[1:], len(table)) - new_rows - 1)[renewed],
        )
        same = self._have_same_values(table, heirs, latest)
        rows = [np.flatnonzero(dropped), to_flag, heirs[same]]
        verdicts = np.repeat(np.array(list(Verdict), np.int8), list(map(len, rows)))
        origins = to_arrow(np.concatenate([*rows[:-1], latest[same]]), verdicts == Verdict.INHERIT)
        columns = {name: table[name].take(origins) for name in self.inherited}
        places = table[PLACE].take(to_arrow(np.concatenate(rows)))
        return pa.table({PLACE: places, VERDICT: to_arrow(verdicts), **columns})

    def _without_bare_keys(self, table: pa.Table) -> tuple[pa.Table, Vector]:
        """Take out the `READ` and `LISTED` rows, and flag the rows that are out of date."""
        kinds, key = to_integers(whole(table[KIND])), self.merge.key
        if not self.traced_by:
            return table, (kinds == Kind.EARLIER) & self.sweeps
        starts = group_starts(table, self.traced_by)
        was_read, is_listed = (
            np.logical_or.reduceat(kinds == kind, starts) for kind in (Kind.READ, Kind.LISTED)
        )
        stale = was_read | (~is_listed & self.sweeps)
        outdated = np.repeat(stale, np.diff(starts, append=len(kinds))) & (kinds == Kind.EARLIER)
        rows = np.flatnonzero((kinds == Kind.EARLIER) | (kinds == Kind.NEW))
        if self.traced_by != key:
            keys = table.select(key).take(to_arrow(rows)).columns
            rows = rows[key_order(keys, len(rows))]
        return table.take(to_arrow(rows)), outdated[rows]

    def _winners(
        self, table: pa.Table, starts: Vector, is_new: Vector, outdated: Vector, flagged: Vector
    ) -> Vector:
        """Return the best row of each key."""
        sizes, order = np.diff(starts, append=len(table)), np.arange(len(table))
        if self.cursor in table.column_names and len(starts) < len(table):
            values = comparable(table[self.cursor])
            preferred = (is_new & (self.current or self.renews_all)).astype(np.int8)
            ranks = [np.repeat(starts, sizes), preferred - (outdated | flagged)]
            ranked = [*map(to_arrow, ranks), values.is_valid(), values]
            order = key_order(ranked, len(order))

        # New rows take the place of all earlier ones, unless they have to compete by their cursor.
        earlier = np.add.reduceat(~is_new, starts, dtype=np.int64)
        compete = (earlier == sizes) | bool(self.cursor and not self.current)
        if (contested := compete & (earlier > 1)).any():
            may_stay = ~outdated | (self.merge.deletes == "flag")
            rivals = np.repeat(contested, sizes) & ~is_new & may_stay
            self._check_versions(table.take(to_arrow(order[rivals[order]])))
        return np.asarray(order[starts + sizes - 1])

    def _have_same_values(self, table: pa.Table, rows: Vector, others: Vector) -> Vector:
        if not self.inherited:
            return np.zeros(len(rows), bool)
        values = to_integers(whole(table[VALUES]))
        return np.asarray(values[rows] == values[others])

    def _check_new(self, table: pa.Table, new_rows: Vector) -> None:
        """Raise for a key that has too few new rows, or too many."""
        if self.renews_all and not new_rows.all():
            raise untraced(self.url, self.merge.key)
        unranked = self.cursor and self.cursor not in table.column_names and not self.current
        if unranked and (new_rows > 1).any():
            raise EtlError(
                f'Cannot merge: several new rows share a key, and without the column "{self.cursor}'
                '" nothing says which is newest. Keep that column in the output.'
            )

    def _check_versions(self, earlier: pa.Table) -> None:
        """Raise unless the cursor puts one earlier row of each key above the others."""
        key, ranked = self.merge.key, self.cursor in earlier.column_names
        ties = group_starts(earlier, [*key, *([str(self.cursor)] if ranked else [])])
        lasts = np.append(group_starts(earlier, key), len(earlier))[1:] - 1
        if not np.isin(lasts, ties).all():
            raise UsageError(
                f"Cannot merge into {self.url}: several of its rows have the same "
                f"{', '.join(key)}, and no cursor shows them to be versions of one row, so a "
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
