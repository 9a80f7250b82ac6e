"""The SQLAlchemy dialects informix:// (JDBC) and informix+pyodbc://, made for SELECT.

SQLAlchemy has no public way to move a row limit or to decide on quotes, so this uses private names
as its own dialects do. pyproject.toml caps its version, and a test holds the SQL that results.
"""

import importlib
import re
from collections.abc import Callable
from typing import Any, ClassVar

import sqlalchemy as sa
from sqlalchemy.sql.compiler import IdentifierPreparer, SQLCompiler

from etl.databases.informix import settings, syntax
from etl.databases.informix.system_tables import SystemTables, Table
from etl.databases.informix.types import InformixColumn
from etl.databases.jdbc import dbapi
from etl.databases.jdbc.kinds import GETTERS, Getter
from etl.databases.jdbc.transport import OverJdbc
from etl.databases.syntax import enclose
from etl.databases.transport import CONNECT_SECONDS

_TYPES: dict[str, Callable[[], sa.types.TypeEngine[Any]]] = {
    "bool": sa.Boolean,
    "int16": sa.SmallInteger,
    "int32": sa.Integer,
    "int64": sa.BigInteger,
    "float": sa.REAL,
    "double": sa.Double,
    "date32[day]": sa.Date,
    "time64[us]": sa.Time,
    "timestamp[us]": sa.DateTime,
    "binary": sa.LargeBinary,
}


class _Compiler(SQLCompiler):
    def get_select_precolumns(self, select: Any, **kw: Any) -> str:
        sql = ""
        for word, clause in (("SKIP", select._offset_clause), ("FIRST", _limit(select))):
            if clause is not None:
                sql += f"{word} {self.process(clause, **{**kw, 'literal_execute': True})} "
        return sql + str(super().get_select_precolumns(select, **kw))

    def _row_limit_clause(self, cs: Any, **kwargs: Any) -> str:
        if isinstance(cs, sa.CompoundSelect):
            raise sa.exc.CompileError("Informix can limit a UNION only as a subquery.")
        return ""

    def default_from(self) -> str:
        return " FROM sysmaster:sysdual"

    def visit_true(self, expr: Any, **kw: Any) -> str:
        return "1 = 1"

    def visit_false(self, expr: Any, **kw: Any) -> str:
        return "1 = 0"

    def visit_mod_binary(self, binary: Any, operator: Any, **kw: Any) -> str:
        return f"MOD({self.process(binary.left, **kw)}, {self.process(binary.right, **kw)})"

    def visit_now_func(self, function: Any, **kw: Any) -> str:
        return "CURRENT"

    def render_literal_value(self, value: Any, type_: Any) -> str:
        if value is None:
            return "NULL"
        if (literal := syntax.constant(value)) is None:
            raise sa.exc.CompileError(f"Informix has no literal for {value!r}.")
        return literal


def _limit(select: Any) -> Any:
    return select._limit_clause if select._fetch_clause is None else select._fetch_clause


class _Preparer(IdentifierPreparer):
    reserved_words = set(syntax.KEYWORDS)  # noqa: RUF012

    def _requires_quotes(self, value: str) -> bool:
        return not syntax.is_plain(value) or value in self.reserved_words

    def quote_identifier(self, value: str) -> str:
        if getattr(self.dialect, "delimident", False):
            return super().quote_identifier(value)
        if not syntax.is_plain(value.lower()):
            raise sa.exc.CompileError(f'The name "{value}" needs DELIMIDENT=y in the URL.')
        return value

    def quote_schema(self, schema: str, force: Any = None) -> str:
        database, colon, owner = schema.rpartition(":")
        return database + colon + enclose(owner)


class InformixDialect(OverJdbc):
    """SQL and reflection, by default over JDBC. A schema is "owner" or "database:owner"."""

    name = "informix"
    statement_compiler = _Compiler
    preparer = _Preparer
    supports_statement_cache = True
    supports_native_boolean = True
    max_identifier_length = 128

    def __init__(self, delimident: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.delimident = delimident

    def get_schema_names(self, connection: sa.Connection, **kw: Any) -> list[str]:
        return SystemTables(connection).owners()

    def get_table_names(self, connection: Any, schema: str | None = None, **kw: Any) -> list[str]:
        return _names(connection, schema, "TE")

    def get_view_names(self, connection: Any, schema: str | None = None, **kw: Any) -> list[str]:
        return _names(connection, schema, "V")

    def has_table(self, connection: Any, table_name: str, schema: Any = None, **kw: Any) -> bool:
        return bool(SystemTables.of(connection, schema).find(table_name))

    def get_columns(self, connection: Any, table_name: str, schema: Any = None, **kw: Any) -> Any:
        system, table = _table(connection, table_name, schema)
        return [
            {"name": each.name, "type": _type(each), "nullable": each.nullable, "default": None}
            for each in system.columns(table).values()
        ]

    def get_pk_constraint(
        self, connection: Any, table_name: str, schema: Any = None, **kw: Any
    ) -> Any:
        system, table = _table(connection, table_name, schema)
        indexes = system.indexes(table, system.columns(table))
        key = next((each.columns for each in indexes if each.primary), ())
        return {"name": None, "constrained_columns": list(key)}

    def get_foreign_keys(
        self, connection: Any, table_name: str, schema: Any = None, **kw: Any
    ) -> Any:
        # SQLAlchemy cannot load a table without this method. Reading has no use for the keys.
        return []

    get_indexes = get_foreign_keys


def _names(connection: sa.Connection, schema: str | None, kinds: str) -> list[str]:
    tables = SystemTables.of(connection, schema).tables()
    return sorted(each.name for each in tables if each.kind in kinds and not each.system)


def _table(connection: sa.Connection, name: str, schema: str | None) -> tuple[SystemTables, Table]:
    system = SystemTables.of(connection, schema)
    if len(found := system.find(name)) != 1 or not (table := system.base(found[0])):
        raise sa.exc.NoSuchTableError(name)
    return system, table


def _type(column: InformixColumn) -> sa.types.TypeEngine[Any]:
    if column.base in ("decimal", "money"):
        precision, *scale = map(int, re.findall(r"\d+", column.declared))
        return sa.Numeric(precision, scale[0] if scale else None)
    if column.base == "interval":
        return sa.String()
    return _TYPES.get(str(column.type), sa.String)()


class JdbcCursor(dbapi.Cursor):
    """For IBM's JDBC driver, which does not know `java.time` and sizes round trips in bytes."""

    getters: ClassVar = {name: Getter(each.method, each.steps) for name, each in GETTERS.items()}
    first_fetch = 0
    settings: ClassVar = {
        "FET_BUF_SIZE": "32767",
        "INFORMIXCONTIME": str(CONNECT_SECONDS),
        "IFX_SOC_KEEPALIVE": "true",
        # The ISAM error tells a lock from other causes.
        "APPENDISAM": "true",
    }


class JdbcDialect(InformixDialect):
    """informix://user:password@host:9088/database?INFORMIXSERVER=name&jars=/path/to/jdbc.jar"""

    supports_statement_cache = True

    def create_connect_args(self, url: sa.URL) -> Any:
        self.delimident = settings.is_delimited(url)
        return [settings.jdbc_address(url), JdbcCursor], {}


class OdbcDialect(InformixDialect):
    """informix+pyodbc://user:password@host:9088/database?INFORMIXSERVER=name"""

    driver = "pyodbc"
    supports_statement_cache = True

    @classmethod
    def import_dbapi(cls) -> Any:
        return importlib.import_module("pyodbc")

    def create_connect_args(self, url: sa.URL) -> Any:
        self.delimident = settings.is_delimited(url)
        # An unlogged database has no transactions, so it refuses to turn autocommit off.
        return [settings.odbc_string(url)], {"autocommit": True, "timeout": CONNECT_SECONDS}

    def on_connect(self) -> Callable[[Any], None]:
        def use_utf8(connection: Any) -> None:
            # The driver's wide characters have a size that depends on how it was set up.
            connection.setencoding("utf-8")
            for kind in (self.loaded_dbapi.SQL_CHAR, self.loaded_dbapi.SQL_WCHAR):
                connection.setdecoding(kind, "utf-8", self.loaded_dbapi.SQL_CHAR)

        return use_utf8

    def do_rollback(self, dbapi_connection: Any) -> None:
        if not dbapi_connection.autocommit:
            dbapi_connection.rollback()

    def do_commit(self, dbapi_connection: Any) -> None:
        if not dbapi_connection.autocommit:
            dbapi_connection.commit()


# Also without the package's entry points, as when it runs from a source folder.
sa.dialects.registry.register("informix", __name__, "JdbcDialect")
sa.dialects.registry.register("informix.pyodbc", __name__, "OdbcDialect")
