"""Check a user's own sink before the job starts, when a slip costs nothing."""

import inspect
from typing import Any

from etl.errors import UsageError
from etl.sink import Sink, StatefulSink
from etl.sinks.state_keeper import StateKeeper

_PARAMETERS = {"begin": ["job"], "write": ["batches"], "commit": ["receipts"], "abort": []}
_WITH_STATE = _PARAMETERS | {"commit": ["receipts", "state"], "load_state": []}
# Calling such a function runs none of its body.
_DEFERRING = (inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction)


def checked(sink: object) -> Sink[Any]:
    """Return the sink that the engine is to write to."""
    if not isinstance(sink, Sink):
        given = f"the class {sink.__name__}" if isinstance(sink, type) else type(sink).__name__
        raise UsageError(
            f"write takes an instance of a subclass of etl.Sink, not {given}. "
            "For files and tables there are methods such as write_parquet and write_sql."
        )
    stateful = isinstance(sink, StatefulSink)
    for name, parameters in (_WITH_STATE if stateful else _PARAMETERS).items():
        if not _is_plain_method(getattr(sink, name), parameters):
            raise UsageError(
                f"Define {type(sink).__name__}.{name} as `def {name}"
                f"({', '.join(['self', *parameters])})`, without `yield` or `async`."
            )
    return StateKeeper(sink) if isinstance(sink, StatefulSink) else sink


def _is_plain_method(method: Any, parameters: list[str]) -> bool:
    try:
        inspect.signature(method).bind(*parameters)
    except TypeError:
        return False
    return not any(test(method) for test in _DEFERRING)
