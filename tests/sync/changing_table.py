"""A table whose rows and columns change. It is written and read with plain SQL alone."""

import datetime as dt
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal


@dataclass(frozen=True)
class Kind:
    """Types that each widen the one before, with the values that each adds.

    `plain` makes a value comparable, whichever driver or file it came from.
    """

    types: dict[str, list]
    plain: Callable

    def values(self, type_):
        narrower = list(self.types)[: list(self.types).index(type_) + 1]
        return [None, *(value for each in narrower for value in self.types[each])]

    def wider(self, type_):
        return dict(zip(self.types, list(self.types)[1:], strict=False)).get(type_)


_INTEGER = Kind({"SMALLINT": [0, 1, -1, 2], "INTEGER": [70_000], "BIGINT": [2**53 + 1]}, int)
_TEXT = Kind({"VARCHAR(8)": ["", "0", "a", "A", "NULL", "é'"], "VARCHAR(40)": ["a" * 30]}, str)
_DECIMAL = Kind(
    {
        "DECIMAL(6,2)": [Decimal(0), Decimal(1), Decimal("-0.25")],
        "DECIMAL(12,4)": [Decimal("12345678.0625")],
    },
    lambda value: Decimal(str(value)),
)
_TIME = Kind(
    {
        "DATE": [dt.datetime(1970, 1, 1), dt.datetime(2024, 2, 29)],
        "TIMESTAMP": [dt.datetime(2024, 2, 29, 0, 0, 1)],
    },
    lambda value: dt.datetime.fromisoformat(str(value)),
)
_FLOAT = Kind({"DOUBLE PRECISION": [0.0, 1.0, 0.1]}, float)

# A name always has the same kind, since a mirror rightly refuses text in place of a number.
OPTIONAL = {
    f"{name}{number}": kind
    for name, kind in {"n": _INTEGER, "s": _TEXT, "d": _DECIMAL, "t": _TIME, "f": _FLOAT}.items()
    for number in (1, 2)
}
KINDS = OPTIONAL | {
    "id": Kind({"INTEGER": [], "BIGINT": []}, int),
    "code": Kind({"VARCHAR(8)": [], "VARCHAR(40)": []}, str),
    "region": Kind({"VARCHAR(8)": ["north", "south", "a/b"]}, str),
    "qty": Kind({"SMALLINT": [0, 1, 2, 3], "INTEGER": [70_000]}, int),
    "revision": Kind({"INTEGER": [0, 1], "BIGINT": []}, int),
    "_deleted": Kind({}, bool),
}


def plain(row):
    return {name: None if v is None else KINDS[name].plain(v) for name, v in row.items()}


def _narrowest(name):
    return next(iter(KINDS[name].types))


class ChangingTable:
    """Each row has a number, from which its key is made. `keys` has those that are taken."""

    def __init__(self, db, key, log):
        self.db, self.key, self.log = db, key, log
        self.types = {n: _narrowest(n) for n in (*key, "region", "qty", "revision", "n1", "s1")}
        self.has_primary_key, self.keys = True, {}
        self.name = db.table(self._definition())

    def rows(self, where=None):
        """Return the rows by their keys."""
        sql = f"SELECT {', '.join(self.types)} FROM {self.name}"
        found = self.db.run(f"{sql} WHERE {where}" if where else sql)
        rows = (plain(dict(zip(self.types, row, strict=True))) for row in found)
        return {tuple(row[name] for name in self.key): row for row in rows}

    def values(self, name):
        return KINDS[name].values(self.types[name])

    def value(self, name, choice):
        values = self.values(name)
        return values[choice % len(values)]

    def key_for(self, number, upper=False):
        """Two spellings of a text key are the same to MySQL, and two keys to a mirror."""
        id, code = divmod(number, 4) if len(self.key) > 1 else (number, number)
        text = f"{'K' if upper else 'k'}{code}" if code else ""
        return tuple({"id": id, "code": text}[name] for name in self.key)

    def insert(self, rows):
        """Add rows by their numbers. A column that a row lacks is NULL."""
        self.keys |= {number: tuple(row[n] for n in self.key) for number, row in rows.items()}
        self._insert(rows.values())

    def update(self, number, values):
        changes = ", ".join(self._equations(values))
        self._run(f"UPDATE {self.name} SET {changes} WHERE {self._is_row(number)}")

    def rekey(self, number, new_number, upper):
        key = self.key_for(new_number, upper)
        self.update(number, dict(zip(self.key, key, strict=True)))
        del self.keys[number]
        self.keys[new_number] = key

    def delete(self, number):
        self._run(f"DELETE FROM {self.name} WHERE {self._is_row(number)}")
        del self.keys[number]

    def truncate(self):
        has_truncate = self.db.family in ("postgres", "mysql", "derby")
        self._run(f"{'TRUNCATE TABLE' if has_truncate else 'DELETE FROM'} {self.name}")
        self.keys = {}

    def add_column(self, name, choice):
        rows = self.rows().values()
        self.types[name] = _narrowest(name)
        default = self.value(name, choice)
        sql = f"ALTER TABLE {self.name} ADD COLUMN {name} {self._type(name)}"
        if default is not None:  # MySQL takes no DATE before a default's text.
            sql += f" DEFAULT {self._literal(name, default).removeprefix('DATE')}"
        self._alter([row | {name: default} for row in rows], self._anywhere(sql))

    def drop_column(self, name):
        rows = self.rows().values()
        del self.types[name]
        self._alter(rows, self._anywhere(f"ALTER TABLE {self.name} DROP COLUMN {name}"))

    def rename_column(self, old, new):
        rows = [row | {new: row[old]} for row in self.rows().values()]
        self.types = {new if name == old else name: each for name, each in self.types.items()}
        sql = self._anywhere(f"ALTER TABLE {self.name} RENAME COLUMN {old} TO {new}")
        self._alter(rows, sql | {"derby": f"RENAME COLUMN {self.name}.{old} TO {new}"})

    def widen(self, name):
        rows = self.rows().values()
        self.types[name] = KINDS[name].wider(self.types[name])
        sql = {
            "postgres": f"ALTER TABLE {self.name} ALTER COLUMN {name} TYPE {self._type(name)}",
            "mysql": f"ALTER TABLE {self.name} MODIFY {self._column(name)}",
        }
        self._alter(rows, sql)

    def toggle_primary_key(self):
        self.has_primary_key = not self.has_primary_key
        add = f"ADD PRIMARY KEY ({', '.join(self.key)})" if self.has_primary_key else None
        drops = {"postgres": f"CONSTRAINT {self.name}_pkey"}
        drops |= dict.fromkeys(["mysql", "derby"], "PRIMARY KEY")
        sql = {n: f"ALTER TABLE {self.name} {add or f'DROP {what}'}" for n, what in drops.items()}
        self._alter(self.rows().values(), sql)

    def _anywhere(self, sql):
        return dict.fromkeys(["postgres", "mysql", "sqlite", "derby"], sql)

    def _alter(self, rows, statements):
        """Where a database has no statement for a change, make the table anew, as its users do."""
        if self.db.family in statements:
            self._run(statements[self.db.family])
        else:
            self._run(f"DROP TABLE {self.name}")
            self._run(f"CREATE TABLE {self.name} ({self._definition()})")
            self._insert(rows)

    def _insert(self, rows):
        values = [f"({', '.join(self._literal(n, r.get(n)) for n in self.types)})" for r in rows]
        one_by_one = self.db.family.startswith("informix") or not values
        for some in values if one_by_one else [", ".join(values)]:
            self._run(f"INSERT INTO {self.name} VALUES {some}")

    def _definition(self):
        key = [f"PRIMARY KEY ({', '.join(self.key)})"] * self.has_primary_key
        return ", ".join([*map(self._column, self.types), *key])

    def _column(self, name):
        return f"{name} {self._type(name)}{' NOT NULL' * (name in self.key)}"

    def _type(self, name):
        is_float = self.types[name] == "DOUBLE PRECISION" and self.db.family.startswith("informix")
        return "FLOAT" if is_float else self.db.type(self.types[name])

    def _literal(self, name, value):
        return self.db.literal(value.date() if value and self.types[name] == "DATE" else value)

    def _equations(self, values):
        return [f"{name} = {self._literal(name, value)}" for name, value in values.items()]

    def _is_row(self, number):
        return " AND ".join(self._equations(dict(zip(self.key, self.keys[number], strict=True))))

    def _run(self, sql):
        self.log(sql)
        self.db.run(sql)
