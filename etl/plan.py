"""The splits of a job, as users see them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar, overload

from etl.shown import Shown

S = TypeVar("S")


@dataclass(frozen=True, repr=False)
class Plan(Sequence[S], Shown):
    """The splits of a job in source order, with notes that say how they were chosen.

    A file's split has `path`, `start`, `length` and `hosts`; a table's has `sql` and
    `estimated_rows`.

    Examples
    --------
    >>> plan = etl.read_sql("sqlite:///shop.db", "orders", rows_per_split=25).plan()
    >>> len(plan), plan[0].estimated_rows
    (4, 25)
    """

    splits: tuple[S, ...]
    notes: tuple[str, ...] = ()

    @overload
    def __getitem__(self, index: int) -> S: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[S]: ...
    def __getitem__(self, index: int | slice) -> S | Sequence[S]:
        return self.splits[index]

    def __len__(self) -> int:
        return len(self.splits)
