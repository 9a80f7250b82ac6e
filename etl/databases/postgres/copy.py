"""PostgreSQL through psycopg 2 or 3, whose rows come by binary COPY."""

import ctypes
import os
import socket
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import Any, ClassVar

import sqlalchemy as sa

from etl.databases.fields import Decoder, Spans
from etl.databases.model import Batches, Column
from etl.databases.postgres import binary, libpq
from etl.databases.postgres.flavour import sqlstate
from etl.databases.postgres.rows import copy_rows
from etl.databases.transport import CONNECT_SECONDS, Reading, Transport, raw
from etl.databases.waiting import noticing_stops

_WITH_COPY = ("psycopg2", "psycopg")


class Copy(Transport):
    """Reads with COPY, or with the plain reader if the driver has no libpq to call, as pg8000."""

    drivers: ClassVar = {"psycopg2": "psycopg2", "psycopg": "psycopg", "pg8000": "pg8000"}
    packages: ClassVar = {"psycopg2": "psycopg2-binary", "psycopg": '"psycopg[binary]"'}
    extra = "postgres"

    def connect_args(self, url: sa.URL) -> dict[str, Any]:
        defaults: dict[str, Any] = {"application_name": "dask-etl"}
        if url.get_driver_name() in _WITH_COPY:
            defaults |= {"connect_timeout": CONNECT_SECONDS, "keepalives_idle": 60}
        unset = {name: value for name, value in defaults.items() if name not in url.query}
        if url.get_driver_name() == "psycopg":
            # A prepared statement would outlast the transaction on a pooler's connection.
            unset["prepare_threshold"] = None
        return unset | ({"client_encoding": "utf8"} if "connect_timeout" in defaults else {})

    def close(self, connection: sa.Connection) -> None:
        # The server counts a connection until its process has ended, which closes the socket.
        # Waiting for that keeps the next page's connection within max_connections.
        watch = None
        with suppress(Exception):
            watch = socket.socket(fileno=os.dup(raw(connection).fileno()))
        super().close(connection)
        if watch:
            with watch, suppress(OSError):
                watch.settimeout(5)
                while watch.recv(1 << 16):
                    pass

    def is_transient(self, error: BaseException) -> bool:
        return sqlstate(error).startswith("08")  # The connection was lost.

    def read(self, reading: Reading) -> Batches:
        if (library := libpq.library_of(raw(reading.connection))) is None:
            return super().read(reading)
        return read(reading, library, reading.statement)


def read(reading: Reading, library: ctypes.CDLL, sql: str, codec: str = "utf-8") -> Batches:
    """Run a statement inside COPY, and yield its rows as arrays."""
    with noticing_stops() as check:
        link = libpq.Link(raw(reading.connection), library, codec, check)
        sql, decoders = _decodable(link, sql, reading.columns)
        spans = Spans.of(reading.columns, reading.batch_bytes)
        with closing(copy_rows(link, sql, spans, reading.batch_bytes)) as batches:
            for batch in batches:
                yield [decode(fields) for decode, fields in zip(decoders, batch, strict=True)]


def _decodable(
    link: libpq.Link, sql: str, columns: Sequence[Column]
) -> tuple[str, Sequence[Decoder]]:
    """Return the statement with the casts that its present types need, and their decoders."""
    names = [f"c{place}" for place in range(len(columns))]
    source = f"({sql}) etl_rows ({', '.join(names)})"
    # This also takes the locks that keep the types as they are until the transaction ends.
    sent = link.column_types(f"SELECT * FROM {source} WHERE false")
    wanted = [column.type for column in columns]
    fetches, decoders = zip(*map(binary.choose, sent, wanted), strict=True)
    selected = list(map(str.format, fetches, names))
    return sql if selected == names else f"SELECT {', '.join(selected)} FROM {source}", decoders
