"""Records for the standard logger "etl". The library adds no handler to it."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from etl.redaction import without_passwords, without_statements

logger = logging.getLogger("etl")


def event(name: str, message: str, /, *, level: int = logging.INFO, **facts: Any) -> None:
    """Log a message for people. For programs, the record has the attributes `event` and `facts`.

    Python prints a record above INFO even where nobody has asked for a log.
    """
    if logger.isEnabledFor(level):
        extra = {"event": name, "facts": cleaned(facts)}
        logger.log(level, "%s", without_passwords(message), extra=extra, stacklevel=2)


def cleaned(value: Any, words: Sequence[str] = ()) -> Any:
    """Take the secrets out of each text in a JSON value. `words` are the command line's."""
    if isinstance(value, Mapping):
        return {name: cleaned(each, words) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [cleaned(each, words) for each in value]
    if isinstance(value, str):
        return without_passwords(without_passwords(without_statements(value), words))
    return value
