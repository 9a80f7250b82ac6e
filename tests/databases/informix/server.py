"""The stand-in's server: H2 on loopback, with Informix's catalogue tables kept in step with DDL.

The driver in standin/ hands DDL over to this module, and checks and translates other statements.
"""

import functools
import itertools
import re
import threading

import jpype

from etl.databases.jdbc import address, dbapi, jvm
from tests.databases.jdbc import jars

JARS = ("standin", "h2")
LOGIN = {"user": "ann", "password": "s3cret"}
DATABASES = ("stores", "archive", "ansi", "unlogged")

_PARTS = ", ".join(f"part{place} SMALLINT" for place in range(1, 17))
_CATALOGUE = {
    "systables": "tabid INT, owner CHAR(32), tabname VARCHAR, tabtype CHAR, "
    "nrows DOUBLE, rowsize INT, flags SMALLINT",
    "syscolumns": "tabid INT, colno SMALLINT, colname VARCHAR, coltype SMALLINT, "
    "collength SMALLINT, extended_id INT, colattr SMALLINT",
    "sysindexes": f"tabid INT, idxname VARCHAR, idxtype CHAR, {_PARTS}",
    "sysconstraints": "tabid INT, idxname VARCHAR, constrtype CHAR, constrid INT",
    "sysreferences": 'tabid INT, constrid INT, "primary" INT, ptabid INT',
    "sysobjstate": "tabid INT, name VARCHAR, objtype CHAR, state CHAR",
    "sysviews": "tabid INT, seqno SMALLINT, viewtext CHAR(64)",
    "syssyntable": "tabid INT, btabid INT",
}
_EXTENDED = {"lvarchar": 1, "boolean": 5, "blob": 10, "clob": 11}

# coltype, and the type that holds the values in H2.
_TYPES = {
    "char": (0, "CHAR({0})"),
    "smallint": (1, "SMALLINT"),
    "integer": (2, "INT"),
    "int": (2, "INT"),
    "float": (3, "DOUBLE"),
    "smallfloat": (4, "REAL"),
    "decimal": (5, "DECIMAL({0}, {1})"),
    "serial": (6, "INT"),
    "date": (7, "DATE"),
    "money": (8, "DECIMAL({0}, {1})"),
    "datetime": (10, "VARCHAR"),
    "byte": (11, "BLOB"),
    "text": (12, "CLOB"),
    "varchar": (13, "VARCHAR({0})"),
    "interval": (14, "VARCHAR"),
    "nchar": (15, "CHAR({0})"),
    "nvarchar": (16, "VARCHAR({0})"),
    "int8": (17, "BIGINT"),
    "serial8": (18, "BIGINT"),
    "set": (19, "VARCHAR"),
    "lvarchar": (40, "VARCHAR"),
    "boolean": (41, "BOOLEAN"),
    "blob": (41, "BLOB"),
    "clob": (41, "CLOB"),
    "bigint": (52, "BIGINT"),
    "bigserial": (53, "BIGINT"),
}
_UNITS = {"year": 0, "month": 2, "day": 4, "hour": 6, "minute": 8, "second": 10, "fraction": 12}
_NAME = r'"(?:[^"]|"")*"|\w+'
_ITEM = r"""(?:"[^"]*"|\([^()]*\)|[^,"(])+"""
_RULES = r"(?: DEFAULT \S+| NOT NULL| PRIMARY KEY| UNIQUE)*(?: CHECK .*)?"


def _encode(declared):
    """Return a type's coltype, collength and extended_id, and H2's type."""
    base = re.match(r"\w+", declared)[0]
    if base not in _TYPES:
        raise dbapi.Error(f"Type ({base}) not found.")
    code, stored = _TYPES[base]
    numbers = [int(each) for each in re.findall(r"(?<=[(,]) ?\d+", declared)]
    length = numbers[0] if numbers else 4
    if base in ("decimal", "money"):
        precision, scale = [*numbers, 255][:2]
        if precision > 32:
            raise dbapi.Error("A decimal has at most 32 digits.")
        length = precision * 256 + scale
        stored = "DECFLOAT({0})" if scale == 255 else stored
    elif fields := re.match(r"\w+ (\w+)(?:\((\d)\))? to (\w+)(?:\((\d)\))?", declared):
        first, last = _UNITS[fields[1]], _UNITS[fields[3]]
        last = 10 + int(fields[4] or 3) if fields[3] == "fraction" else last
        leading = int(fields[2] or (4 if fields[1] == "year" else 2))
        length = (leading + last - first) * 256 + first * 16 + last
        if base == "datetime" and first == 0 and last >= 4:
            stored = "TIMESTAMP(5)"
    return code, length, _EXTENDED.get(base, 0), stored.format(*numbers, 0, 0)


def _unquote(name):
    return name[1:-1].replace('""', '"') if name.startswith('"') else name.lower()


class Server:
    """Starts the server in this process's JVM, where it runs until the process ends."""

    def __init__(self):
        self.jars = jars.paths(*JARS)
        jvm.java("java.lang.System").setProperty("h2.bindAddress", "127.0.0.1")
        url = "jdbc:h2:mem:standin;DATABASE_TO_LOWER=TRUE;NON_KEYWORDS=USER;DB_CLOSE_DELAY=-1"
        self._h2 = dbapi.connect(address.parse(url, jars=self.jars))
        self._h2.java.setAutoCommit(True)
        loader = self._h2.java.getClass().getClassLoader()
        tools = jvm.java(loader.loadClass("org.h2.tools.Server"))
        self.port = tools.createTcpServer("-tcpPort", "0", "-tcpDaemon").start().getPort()
        self.driver = jvm.driver(address.parse(self.url(), jars=self.jars, **LOGIN))
        self._ids = itertools.count(100)
        self._tables, self._keys, self._defining = {}, {}, threading.Lock()
        type(self.driver).definer = jpype.JProxy(
            "java.util.function.Function", {"apply": self._apply}
        )
        for database in DATABASES:
            for owner in ("informix", "ann", "bob"):
                self.h2(f'CREATE SCHEMA "{database}:{owner}"')
            for name, columns in _CATALOGUE.items():
                self.h2(f'CREATE TABLE "{database}:informix".{name} ({columns})')
            self.h2(
                f'CREATE TABLE "{database}:informix".sysxtdtypes (extended_id INT, name VARCHAR)'
            )
            for name, number in _EXTENDED.items():
                self.record(database, "sysxtdtypes", number, name)
            self.record(database, "systables", 1, "informix", "systables", "T", 0.0, 0, 0)

    def url(self, database="stores", settings=""):
        place = f"127.0.0.1:{self.port}/{database}"
        return f"jdbc:informix-sqli://{place}:INFORMIXSERVER=standin{settings}"

    def h2(self, sql, *parameters):
        """Run H2's own SQL, behind the driver's back."""
        cursor = self._h2.cursor()
        cursor.execute(sql, parameters)
        return cursor

    def record(self, database, table, *row):
        marks = ", ".join("?" * len(row))
        self.h2(f'INSERT INTO "{database}:informix".{table} VALUES ({marks})', *row)

    def _apply(self, arguments):
        """Answer the driver with an error's message, or with nothing."""
        try:
            self.define(*map(str, arguments))
        except dbapi.Error as error:
            return str(error)
        return ""

    def define(self, sql, database="stores", owner="ann"):
        """Run CREATE, ALTER or DROP, as Informix writes them."""
        if named := re.fullmatch(r"(\w+ TABLE |CREATE INDEX \w+ ON )'(\w+)'\.(.*)", sql, re.DOTALL):
            sql, owner = named[1] + named[3], named[2]
        with self._defining:
            self.h2(f'SET SCHEMA "{database}:{owner}"')
            # As a server does, show a table in the catalogue either whole or not at all.
            self._h2.java.setAutoCommit(False)
            try:
                self._define(sql, database, owner)
                self._h2.commit()
            finally:
                self._h2.rollback()
                self._h2.java.setAutoCommit(True)

    def _define(self, sql, database, owner):
        kinds = "(?:RAW )?TABLE|VIEW|SYNONYM|(?:UNIQUE )?INDEX"
        pattern = rf"(CREATE|ALTER|DROP) ({kinds}) ({_NAME}) ?(.*?)(?: LOCK MODE ROW)?"
        if not (parts := re.fullmatch(pattern, sql, re.DOTALL)):
            raise dbapi.Error("A syntax error has occurred.")
        verb, kind, name, rest = parts.groups()
        if verb == "DROP":
            self.h2(sql)
            tabid, _ = self._tables.pop((database, owner, _unquote(name)))
            for table in _CATALOGUE:
                self.h2(f'DELETE FROM "{database}:informix".{table} WHERE tabid = {tabid}')
        elif verb == "ALTER":
            self._alter(database, name, self._tables[database, owner, _unquote(name)], rest)
        elif kind.endswith("INDEX"):
            self.h2(sql)
            table, key = re.fullmatch(rf"ON ({_NAME}) \((.*)\)", rest).groups()
            self._index(database, self._tables[database, owner, _unquote(table)], key, kind[0])
        else:
            tabid = next(self._ids)
            table, flags, kind = (tabid, []), 16 * ("RAW" in kind), kind.removeprefix("RAW ")
            if (database, owner, _unquote(name)) in self._tables:
                raise dbapi.Error(f"Table ({name}) already exists in database.")
            getattr(self, f"_{kind.lower()}")(database, owner, name, table, rest)
            self._tables[database, owner, _unquote(name)] = table
            row = (tabid, owner, _unquote(name), kind[0], 0.0, 20, flags)
            self.record(database, "systables", *row)

    def _alter(self, database, name, table, change):
        if dropped := re.fullmatch(rf"DROP \(({_NAME})\)", change):
            self.h2(f"ALTER TABLE {name} DROP COLUMN {dropped[1]}")
            number = table[1].index(_unquote(dropped[1])) + 1
            table[1][number - 1] = None
            columns = f'"{database}:informix".syscolumns'
            self.h2(f"DELETE FROM {columns} WHERE tabid = {table[0]} AND colno = {number}")
        elif change.startswith("ADD "):
            self.h2(f"ALTER TABLE {name} ADD {self._definition(database, table, change[4:])}")
        else:
            raise dbapi.Error("A syntax error has occurred.")

    def _definition(self, database, table, item):
        column, declared, rules = re.fullmatch(rf"({_NAME}) (.*?)({_RULES})", item).groups()
        type_ = self._column(database, table, _unquote(column), declared, "NOT NULL" in rules)
        if rule := re.search("PRIMARY|UNIQUE", rules):
            self._index(database, table, column, rule[0][0])
        return f"{column} {type_}{rules}"

    def _table(self, database, owner, name, table, body):
        stored = []
        for item in map(str.strip, re.findall(_ITEM, body[1:-1])):
            if key := re.fullmatch(r"PRIMARY KEY \((.*)\)", item):
                self._index(database, table, key[1], "P")
            elif key := re.match(r"FOREIGN KEY \((.*?)\) REFERENCES (\w+)", item):
                parent, _ = table if key[2] == name else self._tables[database, owner, key[2]]
                foreign = self._index(database, table, key[1], "R")
                row = (table[0], foreign, self._keys[parent], parent)
                self.record(database, "sysreferences", *row)
            else:
                item = self._definition(database, table, item)
            stored.append(item)
        self.h2(f"CREATE TABLE {name} ({', '.join(stored)})")

    def _column(self, database, table, name, declared, required=False):
        tabid, names = table
        names.append(name)
        code, length, extended, stored = _encode(declared.lower())
        row = (tabid, len(names), name, code + 256 * required, length, extended, 0)
        self.record(database, "syscolumns", *row)
        return stored

    def _index(self, database, table, key, kind):
        tabid, names = table
        parts = [
            (names.index(_unquote(name)) + 1) * (-1 if down else 1)
            for name, down in re.findall(rf"({_NAME})( DESC)?", key)
        ]
        # A name that the server makes up starts with a blank.
        name = f" {tabid}_{(number := next(self._ids))}"
        padded = [*parts, *[0] * (16 - len(parts))]
        self.record(database, "sysindexes", tabid, name, "D" if kind in "IR" else "U", *padded)
        if kind in "PR":
            self.record(database, "sysconstraints", tabid, name, kind, number)
        if kind == "P":
            self._keys[tabid] = number
        return number

    def _view(self, database, owner, name, table, body):
        self.h2(f"CREATE VIEW {name} {body}")
        for field in self.h2(f"SELECT * FROM {name} WHERE FALSE").fields:
            declared = {
                "text": "varchar(255)",
                "decimal": f"decimal({field.precision},{field.scale})",
            }
            self._column(database, table, field.name, declared.get(field.kind, field.kind))
        text = f"create view {name} {body}"
        for number, start in enumerate(range(0, len(text), 64)):
            self.record(database, "sysviews", table[0], number, text[start : start + 64])

    def _synonym(self, database, owner, name, table, body):
        self.h2(f"CREATE SYNONYM {name} {body}")
        base, _ = self._tables[database, owner, body.removeprefix("FOR ")]
        self.record(database, "syssyntable", table[0], base)


@functools.cache
def shared():
    return Server()
