"""What a finished job reports."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from etl.shown import Shown


@dataclass(frozen=True)
class TaskRun:
    """When and where one task ran. Times are seconds since the epoch, by its worker's clock."""

    stage: str
    label: str
    worker: str
    start: float
    stop: float
    rows: int


@dataclass(frozen=True, repr=False)
class Result(Shown):
    """The outcome of a write.

    Attributes
    ----------
    path
        The output.
    rows, bytes
        What this job wrote.
    files
        The path or URL of each part that it wrote, in source order.
    counters
        Built-in counters, by Hadoop's names, and those of `etl.counter`. An unknown one is 0.
    seconds
        Wall time, from planning to commit.
    consistency
        For a database, what held while others wrote to it; None for files.
    rejected
        The file of records that `on_error="skip"` left out, if there were any.
    last_value
        For an incremental read, the highest cursor value imported so far. With several, a tuple.
    tasks
        When and where each task ran.
    snapshot_id
        For an Iceberg table, the snapshot that this job committed, if it had anything to commit.

    Examples
    --------
    >>> result = etl.wordcount("poem.txt").write_text("counts")
    >>> result.rows, result.counters["MAP_INPUT_RECORDS"]
    (5, 3)
    """

    path: str
    rows: int
    bytes: int
    files: list[str]
    counters: Counter[str]
    seconds: float = 0.0
    consistency: str | None = None
    rejected: str | None = None
    last_value: Any = None
    tasks: list[TaskRun] = field(default_factory=list)
    snapshot_id: int | None = None
