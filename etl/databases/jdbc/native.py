"""Turn the JDBC URL of a database that has a native driver into that driver's URL."""

import re
from collections.abc import Callable, Iterable
from urllib.parse import unquote

from etl.databases.address import Address
from etl.databases.jdbc.address import JdbcAddress
from etl.errors import UsageError

Translation = Callable[[dict[str, str]], Iterable[tuple[str, str]]]
"""Removes the settings that the native driver has too, and yields them under its names."""

_SERVERS = re.compile(r"jdbc:\w+:(?:(?:\w+:)?//(?P<hosts>[^/]*)/?)?(?P<database>.*)", re.I | re.S)
_HOST = re.compile(r"\[?(?P<host>(?<=\[)[^]]*|[^:()=]*)]?(?::(?P<port>\d+))?")

# Most settings tune the Java driver and can be dropped. One that guards the connection cannot, nor
# one that chooses another server or runs the user's own Java.
_NEEDS_DRIVER = re.compile(
    r"ssl|tls|store|cert|gss|kerberos|jaas|socketfactory|authenticationplugin"
    r"|^(pg)?(host|port)$|propertiestransform|(query|statement)interceptors"
)


def address(given: JdbcAddress, translate: Translation) -> Address:
    """Return the address of the URL's first server, with the same protection."""
    host, port = servers(given)[0]
    settings = {name.lower(): str(value) for name, value in given.url.query.items()}
    query = dict(translate(settings))
    if lost := next(filter(_NEEDS_DRIVER.search, settings), None):
        raise UsageError(
            f'{given}: only the JDBC driver understands the setting "{lost}". Pass the '
            f"driver's jar as jars=, or use a {given.scheme}:// URL with its own settings."
        )
    # As in the drivers, a setting goes before the path.
    named = next(filter(None, map(settings.get, ("dbname", "pgdbname", "database"))), None)
    database = named or unquote(_part(given, "database")) or None
    url = given.url.set(given.scheme, host=host, port=int(port) if port else None, query=query)
    url = url.set(database=database)
    return Address(url, search_path=given.search_path, followed=given.followed, notes=given.notes)


def servers(given: JdbcAddress) -> list[tuple[str, str | None]]:
    """List the hosts, each with its port if it has one."""
    hosts = [_HOST.fullmatch(each) for each in _part(given, "hosts").split(",")]
    if not all(hosts):
        raise UsageError("The JDBC URL cannot be read. Write its server as host or host:port.")
    return [(each["host"] or "localhost", each["port"]) for each in hosts if each]


def _part(given: JdbcAddress, name: str) -> str:
    found = _SERVERS.fullmatch(given.place)
    assert found  # Everything after the scheme is optional.
    return found[name] or ""
