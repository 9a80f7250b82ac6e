"""Connections that one page leaves to the next, since a login can cost as much as a small page."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from etl.sql.dialect import Dialect


class Spare:
    """The idle connections of one job in one snapshot.

    They stay in the client's process. Idle on a cluster's workers, they would break the cap.
    """

    def __init__(self, dialect: Dialect, snapshot: str) -> None:
        self._dialect, self._snapshot = dialect, snapshot
        self._idle: list[sa.Connection] = []
        self._closed = False
        self._lock = threading.Lock()

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        """As `Dialect.connect`. A connection is kept only if its block ends well."""
        with self._lock:
            connection = self._idle.pop() if self._idle else None
        connection, kept = connection or self._dialect.open(self._snapshot), False
        try:
            with self._dialect.errors():
                yield connection
            with self._lock:
                if kept := not self._closed:
                    self._idle.append(connection)
        finally:
            if not kept:
                self._dialect.close(connection)

    def close(self) -> None:
        with self._lock:
            self._closed = True
        while self._idle:
            self._dialect.close(self._idle.pop())
