from tests.databases.conftest import sqlite  # noqa: F401
