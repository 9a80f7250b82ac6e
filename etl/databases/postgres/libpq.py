"""Run statements on the libpq connection beneath psycopg 2 or 3.

Neither driver can hand over COPY's rows without Python's work for each. No call here blocks, so
Ctrl-C is heard while the server is silent.
"""

import ctypes
import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import c_char_p, c_int, c_void_p
from typing import Any

from etl.databases.waiting import Incoming

# Each function's result, and what it takes after the connection or the statement's result.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "PQclear": (None,),
    "PQcmdTuples": (c_char_p,),
    "PQconsumeInput": (c_int,),
    "PQerrorMessage": (c_char_p,),
    "PQflush": (c_int,),
    "PQfreemem": (None,),
    "PQftype": (ctypes.c_uint, c_int),
    "PQgetCopyData": (c_int, c_void_p, c_int),
    "PQgetResult": (c_void_p,),
    "PQisBusy": (c_int,),
    "PQnfields": (c_int,),
    "PQresultErrorField": (c_char_p, c_int),
    "PQresultErrorMessage": (c_char_p,),
    "PQresultStatus": (c_int,),
    "PQsendQuery": (c_int, c_char_p),
    "PQstatus": (c_int,),
}
_COMMAND_OK, _TUPLES_OK, _COPY_OUT = 1, 2, 3
_CONNECTION_BAD, _CONNECTION_FAILURE = 1, "08006"
_SEVERITY, _SQLSTATE = b"SC"
# TLS may have taken bytes off the socket that libpq has not yet asked for.
_LONGEST_WAIT_SECONDS = 0.02


class ServerError(Exception):
    """An error from the server or from libpq, with the `sqlstate` that a driver's would have."""

    def __init__(self, message: str, sqlstate: str) -> None:
        super().__init__(message)
        self.sqlstate = sqlstate


def library_of(connection: Any) -> ctypes.CDLL | None:
    """Return the libpq that made a connection, or None if the driver hides it or has none.

    Each driver's wheel brings a libpq of its own. The linker finds it from the driver's extension.
    """
    if hasattr(connection, "pgconn_ptr"):
        return _load(sys.modules["psycopg2._psycopg"].__file__)
    if not hasattr(connection, "pgconn"):
        return None
    from psycopg import pq

    if pq.__impl__ == "python":
        return _load(pq.misc.find_libpq_full_path())
    return _load(sys.modules[pq.PGconn.__module__].__file__)


@functools.cache
def _load(path: str) -> ctypes.CDLL | None:
    try:
        library = ctypes.CDLL(path)
        for name, (result, *arguments) in _SIGNATURES.items():
            function = getattr(library, name)
            function.restype, function.argtypes = result, [c_void_p, *arguments]
    except (OSError, AttributeError):
        return None
    return library


class Link:
    """A driver's connection, whose statements are sent in `codec`. `check` may end a wait."""

    def __init__(
        self, connection: Any, library: ctypes.CDLL, codec: str, check: Callable[[], None]
    ) -> None:
        self.connection, self.library, self._codec = connection, library, codec
        self._incoming, self._check = Incoming(connection.fileno()), check

    @property
    def handle(self) -> int:
        """The address of the connection. It is asked for anew, since closing frees it."""
        if not (address := getattr(self.connection, "pgconn", self.connection).pgconn_ptr):
            raise ServerError("The connection is closed.", _CONNECTION_FAILURE)
        return int(address)

    def address_of(self, function: str) -> int:
        """Return where one of the library's functions is, for a kernel to call."""
        return ctypes.cast(getattr(self.library, function), c_void_p).value or 0

    def column_types(self, sql: str) -> list[int]:
        """Run a SELECT, and return the number of each column's type, or of a domain's base type."""
        self._send(sql)
        with self._result(_TUPLES_OK) as result:
            places = range(self.library.PQnfields(result))
            return [self.library.PQftype(result, place) for place in places]

    def begin_copy(self, sql: str) -> None:
        """Send a COPY TO, and wait until its rows begin."""
        self._send(sql)
        with self._result(_COPY_OUT):
            pass

    def end_copy(self) -> int:
        """Return how many rows the server has sent, or raise the error that ended them."""
        with self._result(_COMMAND_OK) as result:
            return int(self.library.PQcmdTuples(result))

    def receive(self) -> None:
        """Wait a moment for more bytes, and have libpq take them in."""
        self._check()
        self._incoming.let_gather()
        self._incoming.has_bytes(_LONGEST_WAIT_SECONDS)
        if not self.library.PQconsumeInput(self.handle):
            raise self.error()

    def error(self, result: int | None = None) -> ServerError:
        """Describe what went wrong with a statement, or else with the connection."""
        library = self.library
        message = library.PQresultErrorMessage(result) or library.PQerrorMessage(self.handle)
        severity = library.PQresultErrorField(result, _SEVERITY) or b""
        state = (library.PQresultErrorField(result, _SQLSTATE) or b"").decode()
        if not state and library.PQstatus(self.handle) == _CONNECTION_BAD:
            state = _CONNECTION_FAILURE
        text = message.removeprefix(severity + b":  ").decode(self._codec, "replace")
        return ServerError(text or "The server's answer was not the one expected.", state)

    def _send(self, sql: str) -> None:
        if "\0" in sql:  # libpq would send only what comes before it.
            raise ValueError("A statement cannot hold the character NUL.")
        if not self.library.PQsendQuery(self.handle, sql.encode(self._codec)):
            raise self.error()
        # psycopg 3 has libpq keep what the socket cannot take at once.
        while self.library.PQflush(self.handle) == 1:
            self.receive()

    @contextmanager
    def _result(self, expected: int) -> Iterator[int | None]:
        result = self._next_result()
        try:
            if self.library.PQresultStatus(result) != expected:
                raise self.error(result)
            yield result
        finally:
            self.library.PQclear(result)
        if expected != _COPY_OUT:
            # libpq takes another statement only once it has heard that there is no more.
            self.library.PQclear(self._next_result())

    def _next_result(self) -> int | None:
        while self.library.PQisBusy(self.handle):
            self.receive()
        result: int | None = self.library.PQgetResult(self.handle)
        return result
