"""Notice a table that was emptied and filled again, with its numbering restarted.

Its new rows have the keys and cursors of imported ones, and so their tokens. Only their other
values differ, so the state keeps a short hash of each value in the table's first few rows.
"""

import zlib
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from etl.databases.cancel import in_threads
from etl.databases.model import Page
from etl.sources.incremental.tokens import RowHasher
from etl.sources.sql.source import SqlSource

Sample = dict[str, dict[str, int]]
"""By the token of a row, the hash of each of its values, by the column's name and type."""

_ROWS = 16


def take(source: SqlSource, counter: str, names: Sequence[str], hasher: RowHasher) -> Sample:
    """Read some columns of the rows with the lowest values of `counter`, a column of numbers."""
    sql = source.database.sql
    name = sql.quote(counter)
    # Sorting whole rows could overflow the server's buffer, so the bound comes first.
    lowest = source.narrowed(f"NOT ({sql.is_null(name)})").ask(
        lambda scan: scan.run(replace(scan.rows, columns=(name,), order=(name,), limit=_ROWS))
    )
    if not lowest or (bound := sql.constant(lowest[-1][0])) is None:
        return {}
    layout = source.layout.select([name for name in names if name not in hasher.column_kinds])
    fields = [field for field in layout.schema if not pa.types.is_nested(field.type)]
    source = replace(source, looked_up=hasher.added_to(layout), null_invalid=True)
    page = Page("", 0, condition=f"{name} <= {bound}", limit=_ROWS)
    (batches,) = in_threads(lambda each: list(source.read(each)), [page])
    return {
        str(token): {f"{f.name}: {f.type}": _hash(batch[f.name], row) for f in fields}
        for batch in batches
        for row, token in enumerate(hasher.take(batch))
    }


def _hash(array: pa.Array, row: int) -> int:
    if pa.types.is_temporal(array.type) and array.type.bit_width <= 64:
        array = array.view(pa.int32() if array.type.bit_width == 32 else pa.int64())
    return zlib.crc32(repr(array[row].as_py()).encode()) & 0xFFFF


def updated(before: Sample, now: Sample) -> Sample:
    """Keep the first rows that were deleted too, since a restart brings their keys back first."""
    gone = [token for token in before if token not in now][:_ROWS]
    return {token: before[token] for token in gone} | now


def all_rows_changed(before: Sample, now: Sample) -> bool:
    """Whether every row that is in both has other values now."""
    tokens = before.keys() & now.keys()
    return bool(tokens) and all(_changed(before[token], now[token]) for token in tokens)


def is_mostly_changed(before: Sample, now: Sample) -> bool:
    """Whether the changed columns are no fewer than the varied ones that are unchanged."""
    tokens = before.keys() & now.keys()
    changed = {name for token in tokens for name in _changed(before[token], now[token])}
    others = {name for token in tokens for name in before[token].keys() & now[token]} - changed
    varied = [name for name in others if len({row.get(name) for row in before.values()}) > 1]
    return len(changed) >= len(varied)


def _changed(before: dict[str, int], now: dict[str, int]) -> set[str]:
    return {name for name in before.keys() & now.keys() if before[name] != now[name]}
