"""Job counters. The built-in ones carry Hadoop's names."""

import operator
from collections.abc import Mapping

from etl.attempt import current
from etl.errors import plural

MAP_INPUT_RECORDS = "MAP_INPUT_RECORDS"
MAP_OUTPUT_RECORDS = "MAP_OUTPUT_RECORDS"
COMBINE_OUTPUT_RECORDS = "COMBINE_OUTPUT_RECORDS"
REDUCE_INPUT_GROUPS = "REDUCE_INPUT_GROUPS"
REDUCE_OUTPUT_RECORDS = "REDUCE_OUTPUT_RECORDS"
BYTES_READ = "BYTES_READ"
BYTES_WRITTEN = "BYTES_WRITTEN"
DATA_LOCAL_MAPS = "DATA_LOCAL_MAPS"
REMOTE_MAPS = "REMOTE_MAPS"
REJECTED_RECORDS = "REJECTED_RECORDS"
TASK_RETRIES = "TASK_RETRIES"
RESUMED_TASKS = "RESUMED_TASKS"
TITLE_ROWS_SKIPPED = "TITLE_ROWS_SKIPPED"
SUBHEADER_ROWS_SKIPPED = "SUBHEADER_ROWS_SKIPPED"
EMPTY_ROWS_SKIPPED = "EMPTY_ROWS_SKIPPED"
FOOTER_ROWS_SKIPPED = "FOOTER_ROWS_SKIPPED"
ROWS_JOINED_BY_QUOTES = "ROWS_JOINED_BY_QUOTES"

_CHANGES = ("inserted", "replaced", "removed", "flagged")
_PASSED_OVER = {
    TITLE_ROWS_SKIPPED: "above the table (skip_rows=)",
    SUBHEADER_ROWS_SKIPPED: "below the header (skip_after_header=)",
    EMPTY_ROWS_SKIPPED: "of bare delimiters (empty_rows=)",
    FOOTER_ROWS_SKIPPED: "at the end (skip_footer=)",
}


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


def changes_of(counts: Mapping[str, int]) -> dict[str, int]:
    """Return the rows that a merge inserted, replaced, removed and flagged; for others, nothing."""
    changes = {change: counts.get(f"ROWS_{change.upper()}") for change in _CHANGES}
    is_merge = any(rows is not None for rows in changes.values())
    return {change: rows or 0 for change, rows in changes.items() if is_merge}


def changes_in_words(changes: Mapping[str, int]) -> list[str]:
    return [f"{rows:,} {change}" for change, rows in changes.items() if rows]


def input_notes(counts: Mapping[str, int]) -> list[str]:
    """Say which lines of the input did not become rows."""
    skipped = [
        f"{plural(counts[n], 'row')} {at}" for n, at in _PASSED_OVER.items() if counts.get(n)
    ]
    notes = [f"Passed over: {', '.join(skipped)}"] if skipped else []
    if joined := counts.get(ROWS_JOINED_BY_QUOTES):
        notes.append(f"Quotes joined {plural(joined, 'line')} that quote=None would read as rows")
    return notes
