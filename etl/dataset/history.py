"""Read the history of an output."""

import os
from collections.abc import Mapping
from typing import Any

from etl.errors import UsageError
from etl.runs import History
from etl.sinks.folder.history import runs_of
from etl.storage import manifest, resolve


def history(
    path: str | os.PathLike[str],
    *,
    limit: int | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> History:
    """List the runs that changed an output folder, newest first. It remembers the last 100.

    Returns
    -------
    History
        A sequence of at most `limit` runs, which shows itself as a table. Each run has:

        - `finished`, `mode` and `sources`;
        - `rows_read`, the `rows` and `bytes` written, and the output's `total_rows` afterwards;
        - `changes`, a merge's rows by "inserted", "replaced", "removed" and "flagged";
        - `rejected`, `parts_written` and `parts_removed`;
        - `columns_added` and `columns_widened`, with the new type of each;
        - `last_value`, how far an incremental read had come: a whole number, or else text.

    Examples
    --------
    >>> orders = etl.read_sql("sqlite:///shop.db", "orders", incremental="id")
    >>> _ = orders.write_parquet("orders", mode="append")
    >>> [(run.mode, run.rows, run.last_value) for run in etl.history("orders")]
    [('append', 100, 100)]
    """
    if limit is not None and not (isinstance(limit, int) and limit > 0):
        raise UsageError(f"limit= must be a whole number from 1, not {limit!r}.")
    store, folder = resolve(path, storage_options)
    record = manifest.require(store, folder, "it has no history")
    return History(store.url(folder), tuple(runs_of(record)[:limit]))
