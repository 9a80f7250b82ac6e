"""From a PostgreSQL URL to its transport."""

import re
from collections.abc import Iterator
from dataclasses import replace

from sqlalchemy.dialects.postgresql.base import PGDialect

from etl.databases.address import Address
from etl.databases.database import Database
from etl.databases.jdbc import native
from etl.databases.jdbc.address import JdbcAddress
from etl.databases.postgres.copy import Copy
from etl.databases.postgres.encoding import EncodedCopy
from etl.databases.postgres.flavour import Postgres

_OPTION = re.compile(r"(?<!\S)(?:-c\s*|--)([\w.-]+)=((?:\\.|\S)*)")
_AS_UTF8 = ("utf8", "unicode", "auto", "sql_ascii")

# libpq's name for each setting of the JDBC driver that it has too.
_LIBPQ = {
    "applicationname": "application_name",
    "channelbinding": "channel_binding",
    "charset": "client_encoding",
    "client_encoding": "client_encoding",
    "connecttimeout": "connect_timeout",
    "gssencmode": "gssencmode",
    "kerberosservername": "krbsrvname",
    "options": "options",
    "service": "service",
    "sslcert": "sslcert",
    "sslkey": "sslkey",
    "sslmode": "sslmode",
    "sslpassword": "sslpassword",
    "sslrootcert": "sslrootcert",
}
_TARGETS = {
    "master": "primary",
    "primary": "primary",
    "secondary": "standby",
    "slave": "standby",
    "prefersecondary": "prefer-standby",
    "preferslave": "prefer-standby",
}


def database(address: Address) -> Database:
    """Choose JDBC if its driver's jars are given, and else a native driver."""
    address = _take_settings(address)
    if isinstance(address, JdbcAddress):
        if address.jars:
            from etl.databases.jdbc.transport import Jdbc  # A native read starts sooner.
            from etl.databases.postgres.jdbc import PostgresCursor

            address = replace(address, maven="org.postgresql:postgresql", has_native_url=True)
            return Database(Postgres(address), Jdbc(address, PostgresCursor, PGDialect))
        address = _native(address)
    _, plus, driver = address.url.drivername.partition("+")
    address = replace(address, url=address.url.set(drivername=f"postgresql{plus}{driver}"))
    encoding = (address.setting("client_encoding") or "utf8").lower().replace("-", "")
    return Database(Postgres(address), (Copy if encoding in _AS_UTF8 else EncodedCopy)(address))


def _take_settings(address: Address) -> Address:
    """Move the search path out of the URL, since a pooler refuses it at login."""
    given = address.setting("options") or ""
    options = _options(given)
    path = address.setting("currentSchema") or options.get("search_path")
    rest = _OPTION.sub(lambda found: "" if "search_path" in _options(found[0]) else found[0], given)
    address = address.without("currentschema")
    if rest != given:
        address = address.without("options")
        address = address.with_setting("options", rest.strip()) if rest.strip() else address
    address = address.noting_zone(options.get("timezone"))
    return replace(address, search_path=path, followed=tuple(options.items()))


def _options(options: str) -> dict[str, str]:
    """Parse the server's command-line switches, as the URL's `options` gives them."""
    return {
        name.lower().replace("-", "_"): re.sub(r"\\(.)", r"\1", value)
        for name, value in _OPTION.findall(options)
    }


def _native(address: JdbcAddress) -> Address:
    first = native.address(address, _libpq_settings)
    if len(servers := native.servers(address)) == 1:
        return first
    hosts, ports = zip(*((host, port or "5432") for host, port in servers), strict=True)
    url = first.url.update_query_dict({"host": ",".join(hosts), "port": ",".join(ports)})
    return replace(first, url=url._replace(host=None, port=None))


def _libpq_settings(settings: dict[str, str]) -> Iterator[tuple[str, str]]:
    """Remove the settings that libpq has too, and yield them under its names."""
    unchecked = settings.get("sslfactory", "").endswith(".NonValidatingFactory")
    if unchecked:
        del settings["sslfactory"]
    if settings.pop("ssl", "false").lower() != "false":
        yield "sslmode", "require" if unchecked else "verify-full"
    if target := _TARGETS.get(settings.pop("targetservertype", "").lower()):
        yield "target_session_attrs", target
    for name in settings.keys() & _LIBPQ.keys():
        yield _LIBPQ[name], settings.pop(name)
