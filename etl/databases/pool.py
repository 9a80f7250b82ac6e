"""Connections that one page leaves to the next, since a login can cost as much as a small page."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from etl.databases.dialect import Dialect
from etl.errors import TransientError


class ConnectionPool:
    """The idle connections of one job.

    They stay in the client's process. Idle on a cluster's workers, they would break the cap.

    DDL that waits for the `holder` of a table's lock keeps new connections from that table. Pages
    then take turns on the holder, as they do from the start if the job has `no_other`.
    """

    def __init__(
        self,
        dialect: Dialect,
        connect: Callable[[], sa.Connection],
        holder: sa.Connection | None = None,
        no_other: bool = False,
    ) -> None:
        self._dialect, self._connect = dialect, connect
        self._holder, self._no_other = holder, no_other
        self._idle: list[sa.Connection] = []
        self._closed = False
        self._lock, self._turn = threading.Lock(), threading.Lock()

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        """As `Dialect.connect`. A connection is kept only if its block ends well."""
        if (connection := self._take()) is None:
            assert self._holder
            with self._turn, self._closing_on_error(self._holder):
                if self._holder.closed:
                    raise TransientError(f"A connection to {self._dialect.address} was lost.")
                yield self._holder
            return
        with self._closing_on_error(connection):
            yield connection
        with self._lock:
            self._idle.append(connection)
            closed = self._closed
        if closed:
            self.close()

    def close(self) -> None:
        """Close the idle connections, and from now on each that comes back."""
        with self._lock:
            self._closed = True
            idle, self._idle = self._idle, []
        for connection in idle:
            self._dialect.close(connection)

    def _take(self) -> sa.Connection | None:
        """Return an idle connection or a new one, or None if it is to be the holder."""
        with self._lock:
            if self._idle:
                return self._idle.pop()
        if self._holder is None or self._holder.closed:
            return self._connect()
        try:
            return None if self._no_other else self._connect()
        except TransientError:
            return None

    @contextmanager
    def _closing_on_error(self, connection: sa.Connection) -> Iterator[None]:
        try:
            with self._dialect.errors():
                yield
        except BaseException:
            self._dialect.close(connection)
            raise
