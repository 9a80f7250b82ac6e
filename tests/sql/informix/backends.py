"""The shared suite on the stand-in, or on a real server if ETL_INFORMIX_URL names one.

That is a jdbc:informix-sqli: URL, with the login and DELIMIDENT=y, of a logged UTF-8 database in
which the user may create tables.
"""

import datetime as dt
import os
import re
from contextlib import contextmanager

from tests.sql.backends import Backend, Database
from tests.sql.informix import server
from tests.sql.jdbc import jars
from tests.sql.jdbc.backends import jdbc_runner

REAL = os.environ.get("ETL_INFORMIX_URL")


class InformixDatabase(Database):
    def table(self, columns, rows=(), name=None):
        columns = re.sub(r"DOUBLE PRECISION", "FLOAT", columns)
        return super().table(columns, rows, name)

    def literal(self, value):
        if isinstance(value, dt.datetime | dt.time):
            first = "YEAR" if isinstance(value, dt.datetime) else "HOUR"
            if not value.microsecond:
                return f"DATETIME({value}) {first} TO SECOND"
            return f"DATETIME({str(value)[:-1]}) {first} TO FRACTION(5)"
        if isinstance(value, dt.date):
            return f"MDY({value.month}, {value.day}, {value.year})"
        return super().literal(value)

    def insert(self, table, rows):
        for row in rows:  # VALUES takes one row.
            super().insert(table, [row])


@contextmanager
def stand_in_runner(url, database="stores", owner="ann"):
    stand_in = server.shared()
    with jdbc_runner(url, jars=stand_in.jars, user=owner, password="s3cret") as run:
        if database == "ansi":
            run("SET ISOLATION TO COMMITTED READ LAST COMMITTED")
        yield lambda sql: (
            stand_in.define(sql, database, owner) if re.match("CREATE|DROP", sql) else run(sql)
        )


@contextmanager
def _real_runner(url):
    with jdbc_runner(url, jars=jars.paths(jars.IBM)) as run:
        run("EXECUTE PROCEDURE IFX_ALLOW_NEWLINE('T')")
        yield run


def _url(request):
    jars.needed(request)
    return REAL or server.shared().url(settings=";DELIMIDENT=y")


def _options(request):
    if REAL:
        return {"jars": jars.paths(jars.IBM)}
    return {"jars": server.shared().jars, **server.LOGIN}


INFORMIX = Backend(
    "informix" if REAL else "informix-stand-in",
    _url,
    _options,
    _real_runner if REAL else stand_in_runner,
    types={
        "TIMESTAMP": "DATETIME YEAR TO FRACTION(5)",
        "TIME": "DATETIME HOUR TO FRACTION(5)",
        "VARCHAR(400)": "LVARCHAR(800)",
        "DECIMAL(38,18)": None,
        "UUID": None,
        "TEXT": None,
    },
    lacks=frozenset({"LIMIT", "schemas", "microseconds", "the days that 1582 skipped"}),
    database=InformixDatabase,
)
