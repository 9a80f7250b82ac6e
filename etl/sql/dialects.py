"""Pick the dialect for a URL. A dialect's module is imported only when it is used."""

import pkgutil

import sqlalchemy as sa

from etl.errors import UsageError
from etl.sql.address import Address
from etl.sql.dialect import Dialect
from etl.sql.informix import urls as informix
from etl.sql.jdbc import address as jdbc
from etl.sql.jdbc import jvm, native

_ALIASES = {"postgres": "postgresql"}
_DIALECTS = {
    "postgresql": "etl.sql.postgres.dialect:Postgres",
    "mysql": "etl.sql.mysql.dialect:MySql",
    "mariadb": "etl.sql.mysql.dialect:MySql",
    "sqlite": "etl.sql.sqlite.dialect:Sqlite",
    "informix": "etl.sql.informix.dialect:OdbcInformix",
}
_OVER_JDBC = {
    "postgresql": "etl.sql.jdbc.postgres:JdbcPostgres",
    "mysql": "etl.sql.jdbc.mysql:JdbcMySql",
    "mariadb": "etl.sql.jdbc.mysql:JdbcMySql",
    "informix-sqli": "etl.sql.informix.dialect:JdbcInformix",
}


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
    kind: type[Dialect] = pkgutil.resolve_name(_DIALECTS.get(backend, "etl.sql.dialect:Dialect"))
    return kind(Address(parsed.set(drivername=backend + plus + module)))


def _for_jdbc(address: jdbc.JdbcAddress) -> Dialect:
    # A SQLite column may hold values of any type, which JDBC's getters would force into one.
    if address.scheme == "sqlite" or (address.scheme in native.SCHEMES and not address.jars):
        jvm.jar_files(address)
        return dialect_for(native.native_url(address))
    name = _OVER_JDBC.get(address.scheme, "etl.sql.jdbc.standard:Standard")
    kind: type[Dialect] = pkgutil.resolve_name(name)
    return kind(address)
