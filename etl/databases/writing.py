"""Find the writer of a database, and connect with it."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from etl.databases.database import Database
from etl.databases.jdbc.address import JdbcAddress
from etl.databases.registry import FOLDERS
from etl.databases.writer import Writer


def writer_class(database: Database) -> type[Writer]:
    """Import the writer of a database, which a job that only reads never needs."""
    address = database.address
    folder = FOLDERS.get(address.scheme) or ("jdbc" if isinstance(address, JdbcAddress) else None)
    kind: type[Writer] = importlib.import_module(
        f"etl.databases.{folder or 'alchemy'}.writer"
    ).WRITER
    return kind.kind_for(database)


def for_writing(database: Database) -> Database:
    return writer_class(database).adapt(replace(database, doing="write to"))


def open_writer(database: Database) -> Writer:
    """Connect to a database that is `for_writing`."""
    connection = database.log_in()
    writer = writer_class(database)(database, connection)
    with database.closing_on_error(connection):
        writer.set_up()
    return writer


@contextmanager
def writing(database: Database) -> Iterator[Writer]:
    """Keep a connection open for a block, in which driver errors become `EtlError`."""
    writer = open_writer(database)
    try:
        with database.errors():
            yield writer
    finally:
        writer.close()
