"""What an informix:// URL means to each of IBM's two drivers."""

import re

import sqlalchemy as sa

from etl.databases.jdbc import address

PORT = 9088
_ODBC = {
    "DRIVER": "IBM INFORMIX ODBC DRIVER",
    "PROTOCOL": "onsoctcp",
}
_ODBC_VALUES = {
    # The client converts text from the database's own locale.
    "CLIENT_LOCALE": "en_US.utf8",
    "USESERVERDBLOCALE": "1",
    # Describe BOOLEAN, LVARCHAR, BLOB and CLOB with codes that pyodbc knows.
    "NEEDODBCTYPESONLY": "1",
    "DESCRIBEDECIMALFLOATPOINT": "0",
    "LEAVE_TRAILING_SPACES": "1",
}


def _settings(url: sa.URL) -> dict[str, str]:
    return {name.upper(): values[-1] for name, values in url.normalized_query.items()}


def is_delimited(url: sa.URL) -> bool:
    """Whether the URL turns DELIMIDENT on."""
    return _settings(url).get("DELIMIDENT", "").lower() in ("y", "yes", "1", "true", "on")


def jdbc_address(
    url: sa.URL, jars: address.Jars | None = None, driver: str | None = None
) -> address.JdbcAddress:
    """Write an informix:// URL as jdbc:informix-sqli://host:port/database:NAME=value;..."""
    settings = _settings(url)
    settings.pop("JARS", None)
    if server := settings.pop("SERVER", None):
        settings["INFORMIXSERVER"] = server
    host = url.host or "localhost"
    text = f"jdbc:informix-sqli://{host}:{url.port or PORT}/{url.database or ''}"
    if settings:
        text += ":" + ";".join(f"{name}={value}" for name, value in settings.items())
    jars = jars or ",".join(url.normalized_query.get("jars", ()))
    return address.parse(text, url.username, url.password, jars, driver)


def odbc_string(url: sa.URL) -> str:
    """Write an informix+pyodbc:// URL as a connection string. A host alone names a DSN."""
    given = _settings(url)
    if server := given.pop("INFORMIXSERVER", None):
        given["SERVER"] = server
    place = {"HOST": url.host, "SERVICE": str(url.port or PORT), "DATABASE": url.database}
    settings = {**_ODBC, **place} if url.database else {"DSN": url.host}
    settings |= {"UID": url.username, "PWD": url.password, **_ODBC_VALUES, **given}
    # Said outright, since the driver would also take it from the environment or the DSN.
    settings["DELIMIDENT"] = "y" if is_delimited(url) else "n"
    if "DB_LOCALE" in given:
        del settings["USESERVERDBLOCALE"]
    return ";".join(f"{name}={_braced(value)}" for name, value in settings.items() if value)


def _braced(value: str) -> str:
    return "{" + value.replace("}", "}}") + "}" if re.search(r"[;{} ]", value) else value
