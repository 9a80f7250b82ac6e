"""From a MySQL URL to its transport. Some settings, made for JDBC, bear on rows and values."""

import re
from collections.abc import Iterator
from dataclasses import replace

from sqlalchemy.dialects.mysql.base import MySQLDialect

from etl.databases.address import Address
from etl.databases.database import Database
from etl.databases.jdbc import native
from etl.databases.jdbc.address import JdbcAddress
from etl.databases.jdbc.transport import Jdbc
from etl.databases.mysql.flavour import MySql
from etl.databases.mysql.jdbc import MySqlCursor
from etl.databases.mysql.wire import Wire
from etl.errors import UsageError

_MAVEN = {"mariadb": "org.mariadb.jdbc:mariadb-java-client", "mysql": "com.mysql:mysql-connector-j"}
_ZERO_DATES = {"exception": "", "converttonull": "null", "round": "round"}
_AS_TEXT = 'Remove it, and pass schema={"name": pa.string()} for each column that holds text.'
_REFUSED = {
    "blobsAreStrings": _AS_TEXT,
    "functionsNeverReturnBlobs": _AS_TEXT,
    "useBlobToStoreUTF8OutsideBMP": _AS_TEXT,
    "padCharsWithSpace": "Remove it, and pad the columns that need it with RPAD in a query.",
}
_NOTED = {
    "tinyInt1isBit": "TINYINT(1) is read as an integer, since it may hold more than 0 and 1",
    "yearIsDateType": "YEAR is read as an integer",
}


def database(address: Address) -> Database:
    """Choose JDBC if its driver's jars are given, and else a native driver."""
    address = _take_settings(address)
    if isinstance(address, JdbcAddress):
        if address.jars:
            address = replace(address, maven=_MAVEN[address.scheme], has_native_url=True)
            return Database(MySql(address), Jdbc(address, MySqlCursor, MySQLDialect))
        address = native.address(address, _native_settings)
    return Database(MySql(address), Wire(address))


def _take_settings(address: Address) -> Address:
    """Take out what the catalogue follows, and name what nothing follows."""
    for name, advice in _REFUSED.items():
        if _is_on(address, name):
            raise UsageError(f"{address}: the setting {name} would change values. {advice}")
    behaviour = address.setting("zeroDateTimeBehavior") or "exception"
    if (word := behaviour.lower().replace("_", "")) not in _ZERO_DATES:
        raise UsageError(
            f'{address}: zeroDateTimeBehavior is "{behaviour}". Set it to convertToNull, round '
            "or exception."
        )
    notes = [f"In spite of {name}, {how}." for name, how in _NOTED.items() if _is_on(address, name)]
    address = address.noting_zone(_session_zone(address)).without("zerodatetimebehavior")
    followed = (("zero_dates", _ZERO_DATES[word]),)
    return replace(address, followed=followed, notes=(*address.notes, *notes))


def _is_on(address: Address, name: str) -> bool:
    return (address.setting(name) or "").lower() in ("true", "yes", "1")


def _session_zone(address: Address) -> str | None:
    """Find a zone that is meant for the session. The others only guide the driver's own parsing."""
    variables = address.setting("sessionVariables") or ""
    if found := re.search(r"(?i)\btime_zone\s*=\s*['\"]?([^'\",;]+)", variables):
        return found[1]
    if _is_on(address, "forceConnectionTimeZoneToSession"):
        return address.setting("connectionTimeZone") or address.setting("serverTimezone")
    zone = address.setting("timezone")
    return None if zone in ("disable", "disabled") else zone


def _native_settings(settings: dict[str, str]) -> Iterator[tuple[str, str]]:
    """Remove the settings that ask for no more than encryption. Those that verify a server stay."""
    for name in ("usessl", "requiressl", "sslmode", "verifyservercertificate"):
        value = settings.get(name, "").lower()
        if value in ("false", "0", "disable", "disabled", "preferred"):
            del settings[name]
        elif value in ("true", "1", "required", "trust") and name != "verifyservercertificate":
            del settings[name]
            # With any ssl_ argument, the driver insists on TLS.
            yield "ssl_check_hostname", "false"
    if socket := settings.get("localsocket"):
        yield "unix_socket", socket
    # Connector/J allows a semicolon between variables.
    variables = settings.get("sessionvariables", "")
    variables = re.sub(r"""('[^']*'|"[^"]*")|;""", lambda found: found[1] or ",", variables)
    first = [f"SET {variables.strip(', ')}" if variables else "", settings.get("initsql", "")]
    if all(first):
        raise UsageError(
            "The native reader runs one statement at login, and the URL has both sessionVariables "
            "and initSql. Remove one, or pass the driver's jar as jars=."
        )
    if any(first):
        yield "init_command", "".join(first)
