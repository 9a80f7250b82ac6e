"""From a SQLite URL to its file."""

import os
import re
from urllib.parse import unquote

import sqlalchemy as sa

from etl.databases.address import Address
from etl.databases.database import Database
from etl.databases.jdbc import jvm
from etl.databases.jdbc.address import JdbcAddress
from etl.databases.sqlite.flavour import Sqlite
from etl.databases.sqlite.transport import Sqlite3
from etl.errors import UsageError


def database(address: Address) -> Database:
    """Never choose JDBC, whose getters would force a column's mixed values into one type."""
    url = address.url
    if isinstance(address, JdbcAddress):
        jvm.jar_files(address)  # A wrong path is an error all the same.
        path = address.place[len("jdbc:sqlite:") :]
        if path.startswith("file:"):
            path = unquote(re.sub("^file:(//)?", "", path))
        url = sa.URL.create("sqlite", database=path)
    name = url.database or ":memory:"
    if name.startswith("file:") and "uri" in url.query:
        name = unquote(name.removeprefix("file:"))
    if name == ":memory:" or url.query.get("mode") == "memory":
        raise UsageError(
            "An in-memory SQLite database cannot be read by other connections. "
            "Name a file, as in sqlite:///path/to/file.db."
        )
    # Workers may run in other folders.
    address = Address(url.set(database=os.path.abspath(name)))
    return Database(Sqlite(address), Sqlite3(address))
