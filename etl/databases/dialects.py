"""Pick the dialect for a URL. A dialect's module is imported only when it is used."""

import pkgutil
from typing import TypeVar

import sqlalchemy as sa

from etl.databases.address import Address
from etl.databases.dialect import Dialect
from etl.databases.informix import urls as informix
from etl.databases.jdbc import address as jdbc
from etl.databases.jdbc import jvm, native
from etl.errors import UsageError

A = TypeVar("A", bound=Address)

_ALIASES = {"postgres": "postgresql"}
_DIALECTS = {
    "postgresql": "etl.databases.postgres.dialect:Postgres",
    "mysql": "etl.databases.mysql.dialect:MySql",
    "sqlite": "etl.databases.sqlite.dialect:Sqlite",
    "informix": "etl.databases.informix.dialect:OdbcInformix",
}
_OVER_JDBC = {
    "postgresql": "etl.databases.jdbc.postgres:JdbcPostgres",
    "mysql": "etl.databases.jdbc.mysql:JdbcMySql",
    "informix": "etl.databases.informix.dialect:JdbcInformix",
}
_SETTINGS = {
    "postgresql": "etl.databases.postgres.session:take_settings",
    "mysql": "etl.databases.mysql.url_settings:take_settings",
}
_AS_UTF8 = ("utf8", "unicode", "auto", "sql_ascii")


def dialect_for(
    url: str | sa.URL,
    user: str | None = None,
    password: str | None = None,
    jars: jdbc.Jars | None = None,
    driver: str | None = None,
) -> Dialect:
    """Return the dialect of the URL's database, or the general one if it has none."""
    if jdbc.is_jdbc(url):
        return _for_jdbc(jdbc.parse(str(url), user, password, jars, driver))
    parsed = Address.parse(url, user, password).url
    backend, plus, module = parsed.drivername.lower().partition("+")
    if backend == "informix" and module in ("", "jdbc"):
        return _for_jdbc(informix.jdbc_address(parsed, jars, driver))
    if jars or driver:
        raise UsageError('jars and driver go with a JDBC URL, which starts with "jdbc:".')
    backend = _ALIASES.get(backend, backend)
    return _for_native(_take_settings(Address(parsed.set(drivername=backend + plus + module))))


def _take_settings(address: A) -> A:
    """Take the settings that the dialect follows away from the driver."""
    name = _SETTINGS.get(address.backend)
    taken: A = pkgutil.resolve_name(name)(address) if name else address
    return taken


def _for_native(address: Address) -> Dialect:
    name = _DIALECTS.get(address.backend, "etl.databases.dialect:Dialect")
    encoding = (address.setting("client_encoding") or "utf8").lower().replace("-", "")
    if address.backend == "postgresql" and encoding not in _AS_UTF8:
        name = "etl.databases.postgres.encoding:EncodedPostgres"
    if address.zero_dates:
        name = "etl.databases.mysql.url_settings:ZeroDates"
    kind: type[Dialect] = pkgutil.resolve_name(name)
    return kind(address)


def _for_jdbc(address: jdbc.JdbcAddress) -> Dialect:
    if (address.setting("maxRows") or "0") not in ("0", "-1"):
        raise UsageError(
            f"{address}: the setting maxRows would cut each page short. Remove it. To read only "
            "some rows, put a limit in a query."
        )
    address = _take_settings(address)
    # A SQLite column may hold values of any type, which JDBC's getters would force into one.
    if address.scheme == "sqlite" or (address.scheme in native.SCHEMES and not address.jars):
        jvm.jar_files(address)
        return _for_native(native.native_address(address))
    name = _OVER_JDBC.get(address.backend, "etl.databases.jdbc.standard:Standard")
    kind: type[Dialect] = pkgutil.resolve_name(name)
    return kind(address)
