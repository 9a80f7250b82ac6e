"""The errors that the package raises. Each takes one message, so all survive pickling."""

import difflib
from collections.abc import Collection, Iterable
from typing import Any


class EtlError(Exception):
    """The base of every error: its message says what went wrong, where, and what to do.

    Examples
    --------
    >>> try:
    ...     etl.read_text("no-such-folder").count()
    ... except etl.EtlError as error:
    ...     print("no-such-folder" in str(error))
    True
    """

    def _render_traceback_(self) -> list[str]:
        """Have IPython show the message alone, which would else end pages of our own frames."""
        return [f"{type(self).__name__}: {self}", *getattr(self, "__notes__", ())]


class UsageError(EtlError, ValueError):
    """An argument is wrong in itself, whatever the data holds.

    Examples
    --------
    >>> etl.read_text("poem.txt").select("lines").count()
    Traceback (most recent call last):
    etl.errors.MissingColumnError: There is no column "lines". Did you mean "line"?
    """


class TransientError(EtlError):
    """A fault that may pass, such as a dropped connection. The task is tried again.

    Examples
    --------
    >>> answers = iter(["busy", "ready"])
    >>> def look_up(table):
    ...     if next(answers) == "busy":
    ...         raise etl.TransientError("The service is busy.")
    ...     return table
    >>> etl.read_text("poem.txt").map_batches(look_up).write_text("out").counters["TASK_RETRIES"]
    1
    """


class CheckError(EtlError):
    """Rows breach a rule of `Dataset.check`. Nothing was committed.

    Attributes
    ----------
    rule
        The rule, as in 'not_null="day"'.
    rows
        An Arrow table of a few offending rows, or for `unique` keys. None if a count is at fault.

    Examples
    --------
    >>> try:
    ...     etl.read_csv("sales.csv").check(holds="qty > 1").write_parquet("out")
    ... except etl.CheckError as error:
    ...     print(error.rows["item"].to_pylist())
    ['ink']
    """

    rule: str = ""
    rows: Any = None
    may_rest_on_guess: bool = False
    """Whether a task found it before the sources had confirmed what they took from a sample."""


class MissingColumnError(UsageError):
    """A step or an option names a column that the rows lack."""


class ColumnTypeError(UsageError):
    """A step cannot work on a column of this type."""


class SchemaMismatchError(EtlError):
    """New rows do not have the columns and types of those that a sink holds."""


class OvertakenError(EtlError):
    """Another job committed what an append could not foresee. Run again, it would fit in."""


class TooManyDeletesError(EtlError):
    """A write would take more rows out of its output than it safely can."""


class WrongGuessError(EtlError):
    """The input may not be as its sample suggested. The job looks at all of it, and runs again."""


class CannotResumeError(EtlError):
    """What an earlier run staged is of no use to this one, which could start afresh."""


def add_details(error: BaseException, **details: Any) -> None:
    """Have any exception carry JSON values, which --json prints beside its message."""
    vars(error)["_etl_details"] = details_of(error) | details


def details_of(error: BaseException) -> dict[str, Any]:
    """Return what `add_details` has added."""
    return dict(vars(error).get("_etl_details", {}))


def cannot_resume(what_has: str) -> CannotResumeError:
    return CannotResumeError(
        f"Cannot resume: {what_has} changed since the earlier run. "
        "Run without resume=True to start again."
    )


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """Say that there is no such table, column or option, and suggest what was meant."""
    names = list(known)
    by_folded = {each.casefold(): each for each in names}
    message = f'There is no {kind} "{name}".'
    if close := difflib.get_close_matches(name.casefold(), by_folded, n=1):
        return f'{message} Did you mean "{by_folded[close[0]]}"?'
    if not names:
        return message
    return f"{message} Choose from: {', '.join(names[:20])}{', ...' if names[20:] else '.'}"


def require_known(kind: str, names: Iterable[object], known: Collection[str]) -> None:
    """Raise for the first of the names that is no such option or choice."""
    for name in names:
        if name not in known:
            raise UsageError(unknown(kind, str(name), known))
