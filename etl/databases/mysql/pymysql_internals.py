"""Every use of PyMySQL's private fields, for which it has no public way.

pyproject.toml caps its version, and tests/databases/test_library_internals.py holds each use.
"""

import importlib
import socket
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


def send(connection: Any, command: int, argument: str | bytes) -> None:
    """Send one of the protocol's commands. PyMySQL itself prepares no statements."""
    connection._execute_command(command, argument)


def packet(connection: Any) -> Any:
    """Receive a packet of the answer, or raise the error that it holds."""
    return connection._read_packet()


def columns(connection: Any, count: int) -> list[Any]:
    """Receive the descriptions of so many columns, and the packet that follows any."""
    kind = importlib.import_module("pymysql.protocol").FieldDescriptorPacket
    described = [connection._read_packet(kind) for _ in range(count)]
    if count:
        packet(connection)
    return described


def take_over(connection: Any) -> tuple[bytes, socket.socket]:
    """Return the next bytes of an answer, which empties PyMySQL's buffer, and the socket."""
    return connection._rfile.read1(), connection._sock


def send_packet(connection: Any, payload: bytes) -> None:
    """Send one more packet of the same command."""
    connection.write_packet(payload)
