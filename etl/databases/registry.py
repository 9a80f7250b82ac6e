"""Which folder knows the database of a URL, and what is known of URLs before one is imported."""

import re

FOLDERS = {
    "informix": "informix",
    "informix-sqli": "informix",
    "mariadb": "mysql",
    "mysql": "mysql",
    "postgres": "postgres",
    "postgresql": "postgres",
    "sqlite": "sqlite",
}
"""By scheme, with or without "jdbc:". Each folder has a function `urls.database(address)`."""

DATABASE_URL = re.compile(rf"jdbc:|({'|'.join(FOLDERS)}|mssql|oracle|\w+\+\w+)://")
"""Tells the start of a database's URL from that of a file's."""

EXAMPLE = "postgresql://user:password@host:5432/database or sqlite:///path/to/file.db"
JDBC_EXAMPLE = "jdbc:postgresql://host:5432/database"

# Outputs store `Address.identity`, which these two shape for every scheme.
USUAL_PORTS = (3306, 5432)
PLACE_SETTING = re.compile(
    r"(?i)host|hostaddr|port|portnumber|service|unix_socket|dsn|server|servername|instancename"
    r"|informixserver|db|dbname|database|databasename|service_name|catalog|schema|currentschema"
    r"|searchpath|libraries"
)
"""The settings by which drivers choose a server, a database or the default schema."""


def names_database(url: str) -> bool:
    """As `DATABASE_URL`, and for a scheme of which a SQLAlchemy dialect is installed."""
    if DATABASE_URL.match(url):
        return True
    scheme = re.match(r"(?!(?:hdfs|file|s3a?)://)(\w+)://", url)
    if not scheme:
        return False
    from importlib.metadata import entry_points  # It is slow to import.

    return bool(entry_points(group="sqlalchemy.dialects", name=scheme[1]))
