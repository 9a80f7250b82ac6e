"""Each type goes from each database to each other and back unchanged, or is refused by its name."""

import itertools
import re
from contextlib import ExitStack

import pytest

import etl
from tests.databases import backends
from tests.databases.backends import Sql, open_database
from tests.databases.test_values import MARIADB, POSTGRES

_DATABASES = {
    each.name: each
    for each in (backends.POSTGRES, backends.MARIADB, backends.MYSQL8, backends.SQLITE)
}
_COMMON = {
    "BIGINT": [str(-(2**63)), str(2**63 - 1)],
    "DECIMAL(15,2)": ["9999999999999.99", "-0.01"],
    "TEXT": ["''", "'é😀 '", "'NULL'", "'007'"],
    "DATE": ["'0001-01-01'", "'1582-10-10'", "'9999-12-31'"],
}
_MOMENTS = ["'0001-01-01 00:00:00'", "'9999-12-31 23:59:59.999999'"]


def _literals(types):
    return {name: [literal for literal, _ in values] for name, (_, values) in types.items()}


_MYSQL = _COMMON | _literals(MARIADB) | {"DATETIME(6)": _MOMENTS}
_TYPES = {
    "postgres": _COMMON | _literals(POSTGRES) | {"timestamp": _MOMENTS, "time": ["'23:59:59.5'"]},
    "mariadb": _MYSQL,
    "mysql8": {name: values for name, values in _MYSQL.items() if name not in ("UUID", "INET6")},
    "sqlite": _COMMON
    | {
        "REAL": ["5e-324", "0.1", "9e999"],
        "BLOB": ["X'00FF'", "X''"],
        "BOOLEAN": ["0", "1"],
        "TIMESTAMP": _MOMENTS,
        "TIME": ["'23:59:59.5'"],
        "DECIMAL TEXT(38,10)": [f"'{'9' * 28}.{'9' * 10}'"],
    },
}
_REFUSED = {
    ("postgres", "mysql"): {"real", "float8"},  # NaN and infinity
    ("postgres", "sqlite"): {"real"},  # NaN
    # The character NUL, and on the way back an interval, which is read as ISO 8601 text
    ("mysql", "postgres"): {"VARCHAR(9) COLLATE utf8mb4_bin", "TIME(6)"},
    ("sqlite", "mysql"): {"REAL"},  # infinity
}


@pytest.mark.parametrize(("one", "other"), list(itertools.product(_DATABASES, repeat=2)))
def test_there_and_back(request, one, other):
    with ExitStack() as stack:
        home, away = (
            stack.enter_context(open_database(_DATABASES[n], request)) for n in (one, other)
        )
        types = dict(zip(map("c{}".format, itertools.count()), _TYPES[one], strict=False))
        columns = ", ".join(["id INTEGER", *(f"{name} {type_}" for name, type_ in types.items())])
        values = ([*map(Sql, each), None] for each in _TYPES[one].values())
        rows = [(id, *row) for id, row in enumerate(itertools.zip_longest(*values))]
        first, second, refused = home.table(columns, rows), home.table(columns), set()
        while True:
            names, copy = ["id", *(n for n in types if types[n] not in refused)], away.fresh_name()
            try:
                away.write(home.read(first, columns=names), copy, key="id")
                home.write(away.read(copy), second, mode="append")
                break
            except etl.EtlError as error:
                if not (named := re.search(r'column "(c\d+)"', str(error))):
                    raise
                refused.add(types[named[1]])
        before, after = (
            home.read(t, columns=names).to_arrow().sort_by("id") for t in (first, second)
        )
        for name in names[1:]:
            # Two zeros are one number, and only PostgreSQL stores its sign.
            spelt = (
                repr(each[name].to_pylist()).replace("-0.0,", "0.0,") for each in (before, after)
            )
            assert len(set(spelt)) == 1, (types[name], before[name], after[name])
        assert refused == _REFUSED.get((home.family, away.family), set())
