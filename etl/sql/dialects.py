"""Pick the dialect for a URL. A dialect's module is imported only when it is used."""

import pkgutil

import sqlalchemy as sa

from etl.sql.address import Address
from etl.sql.dialect import Dialect

_ALIASES = {"postgres": "postgresql"}
_DIALECTS = {
    "postgresql": "etl.sql.postgres.dialect:Postgres",
    "mysql": "etl.sql.mysql.dialect:MySql",
    "mariadb": "etl.sql.mysql.dialect:MySql",
    "sqlite": "etl.sql.sqlite.dialect:Sqlite",
}


def dialect_for(url: str | sa.URL, user: str | None = None, password: str | None = None) -> Dialect:
    """Return the dialect of the URL's database, or the general one if it has none."""
    parsed = Address.parse(url, user, password).url
    backend, plus, driver = parsed.drivername.lower().partition("+")
    backend = _ALIASES.get(backend, backend)
    kind: type[Dialect] = pkgutil.resolve_name(_DIALECTS.get(backend, "etl.sql.dialect:Dialect"))
    return kind(Address(parsed.set(drivername=backend + plus + driver)))
