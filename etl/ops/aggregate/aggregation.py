"""An aggregation is a value: what to do per chunk, how to combine, how to finish."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import pyarrow as pa

from etl.ops.aggregate.groups import Groups

States: TypeAlias = pa.Array | tuple[pa.Array, ...]
"""What is known of each group so far: one array or several, with a value for each group."""


@dataclass(frozen=True)
class Aggregation:
    """A way to reduce each group's values to one, a piece at a time.

    Every function handles all groups at once, as Arrow arrays. `groups` has the reductions
    `sum`, `count`, `min`, `max`, `first`, `last` and `lists`, and `reduce` for the rest of Arrow's.

    Parameters
    ----------
    name
        What plans and errors call it.
    chunk
        ``chunk(groups, values)`` reduces some rows to states: an array, or a tuple of arrays.
    combine
        ``combine(groups, *states)`` reduces states, which arrive in source order, to states of
        the same types. It is called any number of times, perhaps never.
    finish
        ``finish(*states)`` returns the results. Without it the one state is the result.
    result_type
        Maps the column's type to the type that results are cast to. One that does not fit is an
        error.

    Examples
    --------
    >>> spread = etl.Aggregation(
    ...     "spread",
    ...     chunk=lambda groups, values: (groups.min(values), groups.max(values)),
    ...     combine=lambda groups, low, high: (groups.min(low), groups.max(high)),
    ...     finish=lambda low, high: pc.subtract(high, low),
    ... )
    >>> sales = etl.read_csv("sales.csv")
    >>> sales.groupby("region").agg(spread=("qty", spread)).to_arrow().to_pylist()
    [{'region': 'north', 'spread': 1}, {'region': 'south', 'spread': 0}]
    """

    name: str
    chunk: Callable[[Groups, pa.Array], States]
    combine: Callable[..., States]
    finish: Callable[..., pa.Array] | None = None
    result_type: Callable[[pa.DataType], pa.DataType] | None = None
