"""Find keys that occur more than once. As in SQL's UNIQUE, a key with a NULL equals no other."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from etl.errors import ColumnTypeError
from etl.ops import rows
from etl.ops.aggregate.keys import comparable, factorize, plain_type
from etl.ops.run import Run
from etl.values.arrays import to_arrow
from etl.values.schema import conform, empty_table, require_columns

_FIRST_LOOK_BYTES = 64 << 20


def keys_in(table: pa.Table, names: Sequence[str]) -> pa.Table:
    """Return those keys of some rows that could clash."""
    require_columns(names, table.column_names)
    fields = [table.field(name) for name in names]
    for field in fields:
        try:
            comparable(pa.nulls(0, plain_type(field.type)))
        except pa.ArrowTypeError:
            raise ColumnTypeError(
                f'unique= cannot compare "{field.name}", which is {field.type}. '
                "Make columns of its parts first, with with_columns."
            ) from None
    schema = pa.schema((field.name, plain_type(field.type)) for field in fields)
    return conform(table.select(names), schema).drop_null()


def repeated(most: int, share: Iterable[Run]) -> Iterator[pa.Table]:
    """Yield one table with at `most` so many of a reducer's keys that it has more than once.

    It looks each time that it holds twice as much, so one very common key cannot fill its memory.
    """
    held: list[Run] = []
    size, enough = 0, _FIRST_LOOK_BYTES
    for run in share:
        if size > enough:
            if len(found := _repeated(held, most)):
                yield found
                return
            enough = 2 * size
        held.append(run)
        size += run.nbytes
    yield _repeated(held, most)


def _repeated(runs: list[Run], most: int) -> pa.Table:
    table = rows.table_of(rows.join_runs(runs))
    if not len(table):
        return table
    groups, _ = factorize([comparable(column) for column in table.columns])
    if groups.length == len(table):
        return empty_table(table.schema)
    places = np.flatnonzero((groups.sizes > 1)[groups.ids])
    _, firsts = np.unique(groups.ids[places], return_index=True)
    return table.take(to_arrow(places[np.sort(firsts)[:most]]))
