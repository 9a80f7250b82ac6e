"""Job counters. The built-in ones carry Hadoop's names."""

import operator

from etl.attempt import current

MAP_INPUT_RECORDS = "MAP_INPUT_RECORDS"
MAP_OUTPUT_RECORDS = "MAP_OUTPUT_RECORDS"
COMBINE_OUTPUT_RECORDS = "COMBINE_OUTPUT_RECORDS"
REDUCE_INPUT_GROUPS = "REDUCE_INPUT_GROUPS"
REDUCE_OUTPUT_RECORDS = "REDUCE_OUTPUT_RECORDS"
BYTES_READ = "BYTES_READ"
BYTES_WRITTEN = "BYTES_WRITTEN"
DATA_LOCAL_MAPS = "DATA_LOCAL_MAPS"
REMOTE_MAPS = "REMOTE_MAPS"
TASK_RETRIES = "TASK_RETRIES"
RESUMED_TASKS = "RESUMED_TASKS"
TITLE_ROWS_SKIPPED = "TITLE_ROWS_SKIPPED"
SUBHEADER_ROWS_SKIPPED = "SUBHEADER_ROWS_SKIPPED"
EMPTY_ROWS_SKIPPED = "EMPTY_ROWS_SKIPPED"
FOOTER_ROWS_SKIPPED = "FOOTER_ROWS_SKIPPED"
ROWS_JOINED_BY_QUOTES = "ROWS_JOINED_BY_QUOTES"


def counter(name: str, n: int = 1) -> None:
    """Add `n` to a job counter, from any map function. A task that ran twice counts once.

    Examples
    --------
    >>> def keep_short(row):
    ...     if len(row["line"]) > 12:
    ...         etl.counter("too long")
    ...     else:
    ...         yield row
    >>> result = etl.read_text("poem.txt").flat_map(keep_short).write_text("short")
    >>> result.counters["too long"]
    1
    """
    current().counters[name] += operator.index(n)
