"""Turn the JDBC URL of a database that has a native reader into that reader's URL."""

import re
from collections.abc import Iterator
from urllib.parse import unquote

import sqlalchemy as sa

from etl.databases.address import Address
from etl.databases.jdbc.address import JdbcAddress
from etl.errors import UsageError

SCHEMES = ("postgresql", "mysql", "mariadb", "sqlite")

_SERVERS = re.compile(r"jdbc:\w+:(?:(?:\w+:)?//(?P<hosts>[^/]*)/?)?(?P<database>.*)", re.I | re.S)
_HOST = re.compile(r"\[?(?P<host>(?<=\[)[^]]*|[^:()=]*)]?(?::(?P<port>\d+))?")

# Most settings tune the Java driver and can be dropped. One that guards the connection cannot, nor
# one that chooses another server or runs the user's own Java.
_NEEDS_DRIVER = re.compile(
    r"ssl|tls|store|cert|gss|kerberos|jaas|socketfactory|authenticationplugin"
    r"|^(pg)?(host|port)$|propertiestransform|(query|statement)interceptors"
)

_POSTGRES = {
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


def native_address(address: JdbcAddress) -> Address:
    """Return the SQLAlchemy address of the same database, with the same protection."""
    followed = {"search_path": address.search_path, "zero_dates": address.zero_dates}
    return Address(_url(address), notes=address.notes, **followed)


def _url(address: JdbcAddress) -> sa.URL:
    if address.scheme == "sqlite":
        path = address.place[len("jdbc:sqlite:") :]
        if path.startswith("file:"):
            path = unquote(re.sub("^file:(//)?", "", path))
        return sa.URL.create("sqlite", database=path)

    place = _SERVERS.fullmatch(address.place)
    assert place  # Everything after the scheme is optional.
    hosts = [_HOST.fullmatch(each) for each in (place["hosts"] or "localhost").split(",")]
    servers = [(each["host"] or "localhost", each["port"]) for each in hosts if each]
    if len(servers) < len(hosts):
        raise UsageError("The JDBC URL cannot be read. Write its server as host or host:port.")
    settings = {name.lower(): str(value) for name, value in address.url.query.items()}
    postgres = address.scheme == "postgresql"
    query = dict((_postgres if postgres else _mysql)(settings))
    if lost := next(filter(_NEEDS_DRIVER.search, settings), None):
        raise UsageError(
            f'{address}: only the JDBC driver understands the setting "{lost}". Pass the '
            f"driver's jar as jars=, or use a {address.scheme}:// URL with its own settings."
        )
    host, port = servers[0]
    # As in the drivers, a setting goes before the path.
    named = next(filter(None, map(settings.get, ("dbname", "pgdbname", "database"))), None)
    database = named or unquote(place["database"]) or None
    url = address.url.set(drivername=address.scheme, database=database)
    if postgres and servers[1:]:
        query["host"] = ",".join(host for host, _ in servers)
        query["port"] = ",".join(port or "5432" for _, port in servers)
        return url.set(query=query)
    return url.set(host=host, port=int(port) if port else None, query=query)


def _postgres(settings: dict[str, str]) -> Iterator[tuple[str, str]]:
    """Remove the settings that libpq has too, and yield them under its names."""
    unchecked = settings.get("sslfactory", "").endswith(".NonValidatingFactory")
    if unchecked:
        del settings["sslfactory"]
    if settings.pop("ssl", "false").lower() != "false":
        yield "sslmode", "require" if unchecked else "verify-full"
    if target := _TARGETS.get(settings.pop("targetservertype", "").lower()):
        yield "target_session_attrs", target
    for name in settings.keys() & _POSTGRES.keys():
        yield _POSTGRES[name], settings.pop(name)


def _mysql(settings: dict[str, str]) -> Iterator[tuple[str, str]]:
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
