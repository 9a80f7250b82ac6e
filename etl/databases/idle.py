"""Connections that one job leaves to the next, since a login can cost more than a small table."""

import threading
from collections.abc import Hashable

import sqlalchemy as sa

from etl.databases.transport import Transport

_KIND = "kind"


class IdleConnections:
    """The connections of many jobs in this process, while none of them uses them.

    A new one is opened only when none is left here, so they never add to the most that were in
    use at one time.
    """

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._idle: list[sa.Connection] | None = []
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        """Unpickle as None, since connections stay with their process."""
        return type(None), ()

    def take(self, kind: Hashable) -> sa.Connection | None:
        """Return a connection that was set up in this way, or make room for a new one."""
        with self._lock:
            if not self._idle:
                return None
            self._idle.sort(key=lambda each: each.info[_KIND] == kind)
            connection = self._idle.pop()
        if connection.info[_KIND] == kind:
            return connection
        self._transport.close(connection)
        return None

    def put(self, connection: sa.Connection, kind: Hashable) -> bool:
        """Keep a connection, unless the jobs are over."""
        connection.info[_KIND] = kind
        with self._lock:
            if self._idle is not None:
                self._idle.append(connection)
            return self._idle is not None

    def close(self) -> None:
        with self._lock:
            idle, self._idle = self._idle or [], None
        for connection in idle:
            self._transport.close(connection)
