"""MySQL and MariaDB through their Python drivers."""

from typing import Any, ClassVar

import sqlalchemy as sa

from etl.databases.model import Batches
from etl.databases.mysql import pymysql_internals, wire
from etl.databases.transport import CONNECT_SECONDS, Reading, Transport, raw


class Wire(Transport):
    """Takes PyMySQL's packets apart itself, and uses the plain reader with any other driver."""

    drivers: ClassVar = {"pymysql": "pymysql", "mysqldb": "MySQLdb"}
    packages: ClassVar = {"MySQLdb": "mysqlclient"}
    extra = "mysql"

    def create_engine(self) -> sa.Engine:
        engine = super().create_engine()
        if engine.dialect.driver != "pymysql":
            return engine
        kind = pymysql_internals.sharing_tls(engine.dialect.loaded_dbapi.connections.Connection)

        def connect(_: Any, __: Any, args: Any, options: dict[str, Any]) -> Any:
            connection = kind(*args, **options)
            if "read_timeout" not in self.address.url.query:
                pymysql_internals.lift_read_timeout(connection)
            return connection

        sa.event.listen(engine, "do_connect", connect)
        return engine

    def connect_args(self, url: sa.URL) -> dict[str, Any]:
        timeout = {} if "connect_timeout" in url.query else {"connect_timeout": CONNECT_SECONDS}
        if url.get_driver_name() == "pymysql" and "read_timeout" not in url.query:
            # PyMySQL's connect_timeout ends before the greeting. This one ends with the login.
            timeout["read_timeout"] = CONNECT_SECONDS
        # PyMySQL would send a password in Latin-1, where every other client uses UTF-8.
        as_bytes = url.get_driver_name() == "pymysql" and url.password
        login = {"password": str(url.password).encode()} if as_bytes else {}
        return {"charset": "utf8mb4", **timeout, **login}

    def close(self, connection: sa.Connection) -> None:
        is_open = not (connection.closed or connection.invalidated)
        if is_open and connection.dialect.driver == "pymysql":
            pymysql_internals.forget_result(raw(connection))
        super().close(connection)

    def cancel(self, connection: sa.Connection) -> None:
        # The protocol has no other way to stop a statement than from a second connection.
        with self.engine.connect() as other:
            other.exec_driver_sql(f"KILL QUERY {int(raw(connection).thread_id())}")

    def explain(self, error: BaseException) -> str:
        match error.args:
            case (int(code), str(message)):
                return f"{message} (error {code})"
        return super().explain(error)

    def read(self, reading: Reading) -> Batches:
        if reading.connection.dialect.driver != "pymysql":
            return super().read(reading)
        return wire.read(raw(reading.connection), reading.statement, reading.columns)
