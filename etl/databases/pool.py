"""Connections that one page leaves to the next, since a login can cost as much as a small page."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from etl.databases.database import Database
from etl.errors import TransientError


class ConnectionPool:
    """The idle connections of one job.

    They stay in the client's process. Idle on a cluster's workers, they would break the cap.

    DDL that waits for the `holder` of a table's lock keeps new connections from that table. Pages
    then take turns on the holder, as they do from the start with `holder_only`.
    """

    def __init__(
        self,
        database: Database,
        connect: Callable[[], sa.Connection],
        holder: sa.Connection | None = None,
        holder_only: bool = False,
    ) -> None:
        self._database, self._connect = database, connect
        self._holder, self._holder_only = holder, holder_only
        self._idle: list[sa.Connection] = []
        self._closed = False
        self._lock, self._turn = threading.Lock(), threading.Lock()

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        """As `Database.connect`. A connection is kept only if its block ends well."""
        if (connection := self._take()) is None:
            assert self._holder
            with self._turn, self._database.closing_on_error(self._holder):
                if self._holder.closed:
                    raise TransientError(f"A connection to {self._database.address} was lost.")
                yield self._holder
            return
        with self._database.closing_on_error(connection):
            yield connection
        with self._lock:
            self._idle.append(connection)
            closed = self._closed
        if closed:
            self.close()

    def close(self) -> None:
        """Release the idle connections, and from now on each that comes back."""
        with self._lock:
            self._closed = True
            idle, self._idle = self._idle, []
        for connection in idle:
            self._database.release(connection)

    def _take(self) -> sa.Connection | None:
        """Return an idle connection or a new one, or None if it is to be the holder."""
        with self._lock:
            if self._idle:
                return self._idle.pop()
        if self._holder is None or self._holder.closed:
            return self._connect()
        try:
            return None if self._holder_only else self._connect()
        except TransientError:
            return None
