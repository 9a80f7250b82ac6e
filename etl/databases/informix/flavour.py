"""Informix's sessions and errors."""

import sqlalchemy as sa

from etl.databases.flavour import Flavour
from etl.databases.informix import opaque, settings
from etl.databases.informix.catalogue import InformixCatalogue
from etl.databases.informix.syntax import InformixSyntax
from etl.databases.model import Batches
from etl.databases.transport import Reading, Transport, error_code, is_refused
from etl.errors import EtlError

LOCK_SECONDS = 30

_NO_TRANSACTIONS = -256
# Rows or tables that others have locked, a deadlock, a lock time-out, and a lost connection.
_TRANSIENT = {-107, -113, -143, -144, -154, -233, -243, -244, -245, -246, -25580, -25582}
_LOCALE = (
    "Set DB_LOCALE in the URL to the database's locale, such as zh_CN.GB18030-2000. To find it, "
    "connect to sysmaster and read sysdbslocale."
)
_ADVICE = {
    -528: "Pass fewer columns=, since a row of a result may have only 32 kB.",
    -761: "INFORMIXSERVER in the URL must be the server's DBSERVERNAME or one of its aliases.",
    **dict.fromkeys((-23101, -23103, -23104, -23197, -79783), _LOCALE),
}


class Informix(Flavour):
    """Informix 11.50 or later."""

    syntax = InformixSyntax
    catalogue = InformixCatalogue

    def begin(self, connection: sa.Connection, snapshot: str | None) -> None:
        run = connection.exec_driver_sql
        run(f"SET LOCK MODE TO WAIT {LOCK_SECONDS}")
        # By default an ANSI database would lock every row that a page reads.
        isolation = "SET ISOLATION TO COMMITTED READ LAST COMMITTED"
        # An unlogged database has only one level.
        connection.info["unlogged"] = is_refused(connection, isolation, _NO_TRANSACTIONS)
        probe = "SELECT \"tabid\" FROM 'informix'.systables WHERE tabid = 1"
        if settings.is_delimited(self.address.url) and run(probe).scalar() != 1:
            raise EtlError(
                f"{self.address}: the URL sets DELIMIDENT, but the server still takes a name in "
                "double quotes for a string. Write it as DELIMIDENT=y."
            )

    def advice(self, error: BaseException) -> str:
        return f" {_ADVICE.get(error_code(error), '')}".rstrip()

    def is_transient(self, error: BaseException) -> bool:
        return error_code(error) in _TRANSIENT or super().is_transient(error)

    def read(self, reading: Reading, transport: Transport) -> Batches:
        return opaque.read(reading, transport)
