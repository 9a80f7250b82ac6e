"""One table's share of a run, as the run sees it."""

from collections.abc import Callable
from dataclasses import dataclass

from etl.dataset import Dataset
from etl.result import Result
from etl.sink import Sink


@dataclass(frozen=True)
class Load:
    """A read, and the write that takes it.

    Attributes
    ----------
    action
        A word for the report, such as "mirror" or "copy".
    sink
        Makes the sink, given whether it is to resume.
    is_small
        Whether the read needs only one connection, so that others can run beside it.
    repeatable
        Whether a second write does no harm.
    incremental
        Whether a second write takes only what has changed since the first.
    resumable
        Whether rows that an earlier run staged will do.
    review
        Sees what the commit would do. It raises to refuse that, and returns what to report.
    then
        Prepares a load that is to follow, once this one is published.
    advice
        What else to do if the rows do not fit the output's columns.
    """

    action: str
    dataset: Dataset
    sink: Callable[[bool], Sink[object]]
    is_small: bool
    repeatable: bool = True
    incremental: bool = False
    resumable: bool = True
    review: Callable[[Result], Result] | None = None
    then: Callable[[], "Load"] | None = None
    advice: str | None = None
