"""Every use of PyMySQL's private fields, for which it has no public way.

pyproject.toml caps its version, and tests/databases/test_library_internals.py holds each use.
"""

from collections.abc import Callable
from typing import Any


def sharing_tls(base: Any) -> Any:
    """Return a connection class that loads the trusted certificates once.

    Loading them takes longer than a small page, and a context given as `ssl=` would require TLS.
    """
    contexts: dict[str, Any] = {}

    def context(connection: Any, options: Any) -> Any:
        if (key := repr(options)) not in contexts:
            contexts[key] = base._create_ssl_ctx(connection, options)
        return contexts[key]

    return type("Connection", (base,), {"_create_ssl_ctx": context})


def lift_read_timeout(connection: Any) -> None:
    """Drop the time limit that was meant only for the login."""
    connection._read_timeout = None


def field_flags(cursor: Any) -> list[int]:
    """Return the server's flags for each column of a result, which `description` leaves out."""
    return [field.flags for field in cursor._result.fields]


def forget_result(connection: Any) -> None:
    """Keep PyMySQL from reading the rest of a result, as it would even from a closed socket."""
    if connection._result:
        connection._result.unbuffered_active = False


def take_over_result(connection: Any) -> Callable[[int], bytes]:
    """Return the function that receives an unbuffered result's bytes, for the fast reader."""
    forget_result(connection)
    receive: Callable[[int], bytes] = connection._rfile.read1
    return receive
