"""However a table changes, its mirror in a database equals it after each run."""

import os
import random

import pytest

from tests.databases.backends import MARIADB, POSTGRES, SQLITE
from tests.sync.changing_table import KINDS, OPTIONAL, ChangingTable, plain
from tests.sync.warehouse import between

SEEDS = range(int(os.environ.get("ETL_MIRROR_EXAMPLES", "1")))


def change(table, draw, may_widen):
    free = [number for number in range(40) if number not in table.keys]
    taken, others = sorted(table.keys), [name for name in table.types if name not in table.key]
    optional = [name for name in table.types if name in OPTIONAL]
    absent = [name for name in OPTIONAL if name not in table.types]
    narrow = [name for name, type_ in table.types.items() if KINDS[name].wider(type_)]

    def values():
        return {name: draw.choice(table.values(name)) for name in others}

    def insert():
        keys = {n: dict(zip(table.key, table.key_for(n), strict=True)) for n in free[:3]}
        table.insert({number: key | values() for number, key in keys.items()})

    steps = [insert, insert, table.toggle_primary_key]
    steps += [lambda: table.add_column(draw.choice(absent), draw.randrange(9))] * bool(absent)
    steps += [lambda: table.drop_column(draw.choice(optional))] * bool(optional)
    steps += [lambda: table.widen(draw.choice(narrow))] * 2 * bool(narrow and may_widen)
    if taken:
        number = draw.choice(taken)
        steps += [lambda: table.update(number, values())] * 2
        steps += [lambda: table.delete(number), table.truncate]
        steps += [lambda: table.rekey(number, free[0], upper=draw.random() < 0.5)]
    draw.choice(steps)()


@between((POSTGRES, POSTGRES), (MARIADB, MARIADB), (POSTGRES, SQLITE))
@pytest.mark.parametrize("seed", SEEDS)
def test_a_mirror_equals_its_table(shop, warehouse, seed):
    draw = random.Random(f"{seed} {shop.db.family} {warehouse.url[:5]}")
    table = ChangingTable(shop.db, draw.choice([("id",), ("code",), ("id", "code")]), print)
    for _ in range(5):
        for _ in range(4):
            change(table, draw, may_widen=not warehouse.url.startswith("sqlite"))
        shop.sync(f'include = "{table.name}"\nmax_deletes = 1')
        names = list(table.types)
        rows = warehouse.run(f"SELECT {', '.join(names)} FROM {table.name}")
        mirror = [plain(dict(zip(names, row, strict=True))) for row in rows]
        assert {tuple(row[n] for n in table.key): row for row in mirror} == table.rows()
        assert len(mirror) == len(table.keys)
