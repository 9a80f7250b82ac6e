"""The SQLAlchemy dialect on the JDBC database API."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.engine.default import DefaultDialect

from etl.databases.jdbc import dbapi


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
