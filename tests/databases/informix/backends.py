"""The shared suite on the stand-in, or on a real server if ETL_INFORMIX_URL names one.

That is a jdbc:informix-sqli: URL, with the login and DELIMIDENT=y, of a logged UTF-8 database in
which the user may create tables.
"""

import datetime as dt
import os
import re
from contextlib import contextmanager
from dataclasses import replace

import etl
from etl.databases.jdbc import dbapi
from tests.databases.backends import Backend, Database
from tests.databases.informix import server
from tests.databases.jdbc import jars
from tests.databases.jdbc.backends import jdbc_runner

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

    def storable(self, value):
        if isinstance(value, dt.datetime | dt.time):
            return value.replace(microsecond=value.microsecond // 10 * 10)
        if isinstance(value, int) and value == -(2**63):  # It stands for NULL.
            return value + 1
        # IBM's driver has no 5 to 14 October 1582.
        return dt.date(1582, 10, 4) if value == dt.date(1582, 10, 10) else value

    def insert(self, table, rows):
        for row in rows:  # VALUES takes one row.
            super().insert(table, [row])


@contextmanager
def stand_in_runner(url, database="stores", owner="ann"):
    stand_in = server.shared()
    with jdbc_runner(url, jars=stand_in.jars, user=owner, password="s3cret") as run:
        if database == "ansi":
            run("SET ISOLATION TO COMMITTED READ LAST COMMITTED")
        yield (
            lambda sql: (
                stand_in.define(sql, database, owner) if re.match("CREATE|DROP", sql) else run(sql)
            )
        )


@contextmanager
def _real_runner(url):
    with jdbc_runner(url, jars=jars.paths(jars.IBM)) as run:
        run("EXECUTE PROCEDURE IFX_ALLOW_NEWLINE('T')")
        yield run


def _stand_in_url(request):
    jars.needed(request)
    return server.shared().url(settings=";DELIMIDENT=y")


STAND_IN = Backend(
    "informix-stand-in",
    _stand_in_url,
    lambda request: {"jars": server.shared().jars, **server.LOGIN},
    stand_in_runner,
    types={
        "TIMESTAMP": "DATETIME YEAR TO FRACTION(5)",
        "TIME": "DATETIME HOUR TO FRACTION(5)",
        "TIME(0)": "DATETIME HOUR TO SECOND",
        "TIMESTAMP(3)": "DATETIME YEAR TO FRACTION(3)",
        "VARCHAR(400)": "LVARCHAR(800)",
    },
    lacks={
        **dict.fromkeys(["LIMIT", "keys to the same table"], etl.EtlError),
        **dict.fromkeys(["order in a subquery", "other processes", "widening"], AssertionError),
        **dict.fromkeys(["schemas", "DECIMAL(38,18)", "UUID", "TEXT", "ALTER TABLE"], dbapi.Error),
    },
    database=InformixDatabase,
)
_OF_THE_STAND_IN = ("other processes", "keys to the same table")
_REAL_SERVER = replace(
    STAND_IN,
    name="informix",
    url=lambda request: REAL,
    options=lambda request: {"jars": jars.needed(request, jars.IBM)},
    runner=_real_runner,
    lacks={name: kind for name, kind in STAND_IN.lacks.items() if name not in _OF_THE_STAND_IN},
)
INFORMIX = _REAL_SERVER if REAL else STAND_IN
