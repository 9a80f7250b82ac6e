"""The arguments of an incremental read."""

import datetime
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal

from etl.errors import UsageError

Lookback = datetime.timedelta | int | float | Decimal

AFRESH = 'import afresh with mode="overwrite" and without last_value='
"""The way out of most errors. With a floor, an overwrite would lose the rows below it."""


@dataclass(frozen=True)
class Options:
    """The cursor column, the bounds on it, and the columns that the user says are unique.

    `cursor` is True if the user names no column.
    """

    cursor: str | Literal[True] | None
    last_value: Any = None
    include_last: bool = False
    lookback: Lookback | None = None
    key: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.cursor is None:
            if self.key or self.include_last or (self.last_value, self.lookback) != (None, None):
                raise UsageError(
                    "last_value, include_last, lookback and key go with incremental=, which "
                    "names the column that grows with each new row."
                )
        elif self.cursor is True:
            if self.include_last or (self.last_value, self.lookback) != (None, None):
                raise UsageError(
                    "last_value, include_last and lookback are bounds on a cursor. Name that "
                    "column in incremental=, in place of True."
                )
        elif not isinstance(self.cursor, str) or not self.cursor:
            raise UsageError(
                f"incremental= takes the name of one column, or True, not {self.cursor!r}."
            )
        span = self.lookback
        if span is not None and (not isinstance(span, Lookback) or not span >= span * 0):  # type: ignore[operator]
            raise UsageError(
                "lookback= takes a datetime.timedelta for a cursor of dates or times, or a number "
                f"for a cursor of numbers, and neither may be negative. It was given {span!r}."
            )
