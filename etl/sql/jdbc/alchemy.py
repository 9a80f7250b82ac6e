"""SQLAlchemy dialects on the JDBC database API, for the engines that the readers use."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.mysql.base import MySQLDialect
from sqlalchemy.dialects.postgresql.base import PGDialect
from sqlalchemy.engine.default import DefaultDialect

from etl.sql.jdbc import dbapi


class OverJdbc(DefaultDialect):
    """Standard SQL, with nothing asked of the server on connecting."""

    driver = "jdbc"
    supports_statement_cache = True
    default_paramstyle = "qmark"
    supports_native_decimal = True

    @classmethod
    def import_dbapi(cls) -> Any:
        return dbapi

    def initialize(self, connection: sa.Connection) -> None:
        pass

    def is_disconnect(self, e: Any, connection: Any, cursor: Any) -> bool:
        return connection is not None and getattr(e, "sqlstate", "").startswith("08")


class PostgresOverJdbc(OverJdbc, PGDialect):  # type: ignore[misc]
    """Writes SQL for PostgreSQL."""

    supports_statement_cache = True
    _backslash_escapes = False


class MySqlOverJdbc(OverJdbc, MySQLDialect):  # type: ignore[misc]
    """Writes SQL for MySQL and MariaDB."""

    supports_statement_cache = True
    _backslash_escapes = True
