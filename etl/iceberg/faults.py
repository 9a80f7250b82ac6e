"""Turn the errors of PyIceberg, and of the clients beneath it, into ours, without secrets."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

from etl.errors import EtlError, OvertakenError, TransientError
from etl.redaction import passwords_in

_SECRET = re.compile(r"(?i)secret|token$|credential|password|key(-id)?$|authorization|-string$")
_LOG_IN = 'Check the catalog\'s "credential" or "token", and what it allows.'
_REACH = 'Check the catalog\'s "uri", and that its server is running.'
# By the name of a class or of one of its bases, as most of these libraries are optional.
_KINDS: dict[str, tuple[type[EtlError], str]] = {
    "CommitFailedException": (OvertakenError, "Another job has changed the table. Run again."),
    "CommitStateUnknownException": (
        EtlError,
        "The commit may have taken effect. Look at the table's snapshots before you run again.",
    ),
    "UnauthorizedError": (EtlError, _LOG_IN),
    "ForbiddenError": (EtlError, _LOG_IN),
    "AuthorizationExpiredError": (EtlError, _LOG_IN),
    "OAuthError": (EtlError, _LOG_IN),
    "ServiceUnavailableError": (TransientError, "Try again later."),
    "TooManyRequestsError": (TransientError, "Try again later."),
    "ConnectionError": (TransientError, _REACH),
    "Timeout": (TransientError, _REACH),
    "TTransportException": (TransientError, _REACH),
    "OperationalError": (EtlError, 'Check the catalog\'s "uri", and that its database is usable.'),
    "ModuleNotFoundError": (EtlError, "Install that module."),
}


@contextmanager
def translated(action: str, properties: Mapping[str, Any]) -> Iterator[None]:
    """Raise "Cannot `action`" for any error, and blank out the secrets among `properties`."""
    try:
        yield
    except EtlError:
        raise
    except Exception as error:
        names = (each.__name__ for each in type(error).__mro__)
        kind, advice = next((_KINDS[name] for name in names if name in _KINDS), (EtlError, ""))
        reason = _reason(error)
        for secret in sorted(filter(None, _secrets(properties)), key=len, reverse=True):
            reason = reason.replace(secret, "***")
        raise kind(f"Cannot {action}: {reason.strip().rstrip('.')}. {advice}".rstrip()) from None


def _reason(error: Exception) -> str:
    if type(error).__module__.startswith("pydantic"):
        return _invalid(error)
    if (cause := error.__cause__) and type(cause).__module__.startswith("pydantic"):
        return _invalid(cause)
    # SQLAlchemy's own message adds the statement and its values, and Thrift's is a repr.
    return str(getattr(error, "orig", None) or getattr(error, "message", None) or error) or (
        type(error).__name__
    )


def _invalid(error: Any) -> str:
    """Leave out the input that Pydantic quotes, which may hold the keys that a catalog lends."""
    return f"PyIceberg does not understand its metadata ({error.errors()[0]['msg']})"


def _secrets(properties: Mapping[str, Any]) -> Iterator[str]:
    for name, value in properties.items():
        if isinstance(value, Mapping):
            yield from _secrets(value)
        elif isinstance(value, str) and _SECRET.search(name):
            # As in "client:secret" and "Bearer token", the last part may be quoted alone.
            yield from (value, re.split("[: ]", value)[-1])
        elif isinstance(value, str):
            for _, password in passwords_in([value]):
                yield from (password, unquote(password))
