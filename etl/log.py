"""Records for the standard logger "etl". The library adds no handler to it."""

import logging
from typing import Any

from etl.redaction import without_passwords

logger = logging.getLogger("etl")


def event(name: str, message: str, /, *, level: int = logging.INFO, **facts: Any) -> None:
    """Log a message for people. For programs, the record has the attributes `event` and `facts`.

    Python prints a record above INFO even where nobody has asked for a log.
    """
    if logger.isEnabledFor(level):
        extra = {"event": name, "facts": _cleaned(facts)}
        logger.log(level, "%s", without_passwords(message), extra=extra, stacklevel=2)


def _cleaned(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _cleaned(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_cleaned(each) for each in value]
    return without_passwords(value) if isinstance(value, str) else value
