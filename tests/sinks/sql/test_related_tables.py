"""Foreign keys, partitions and child tables: no row goes that was meant to stay."""

import pytest

import etl
from tests.sinks.sql.support import rows, stored


def staff(*pairs):
    return rows(*pairs, names=("id", "boss"))


@pytest.mark.parametrize("rule", ["", "ON DELETE CASCADE"])
@pytest.mark.parametrize("options", [{"mode": "overwrite"}, {"mode": "merge", "deletes": "remove"}])
def test_rows_may_refer_to_others_of_their_table_in_any_order(db, rule, options):
    db.needs("keys to the same table")
    name = db.fresh_name()
    refers = f"REFERENCES {name} (id) {rule}"
    db.run(
        f"CREATE TABLE {name} (id INTEGER PRIMARY KEY, boss INTEGER, FOREIGN KEY (boss) {refers})"
    )
    db.write(staff((4, 3), (3, 2), (2, 1), (1, None)), name, mode="append")
    desks = db.table(f"id INTEGER, FOREIGN KEY (id) {refers}", [(3,), (4,)])
    db.write(staff((1, None), (3, 5), (4, 3), (5, 1)), name, key="id", **options)
    assert stored(db, name) == [(1, None), (3, 5), (4, 3), (5, 1)]
    assert stored(db, desks) == [(3,), (4,)]


def test_an_overwrite_spares_what_refers_to_one_partition(postgres):
    table = postgres.create("TABLE", "(id int PRIMARY KEY, v text) PARTITION BY RANGE (id)")
    part = postgres.create("TABLE", f"PARTITION OF {table} DEFAULT")
    postgres.insert(table, [(1, "a")])
    child = postgres.table(f"id int REFERENCES {part} ON DELETE CASCADE", [(1,)])
    postgres.write(rows((1, "b")), table, mode="overwrite")
    assert (stored(postgres, table), stored(postgres, child)) == ([(1, "b")], [(1,)])


def test_a_key_that_a_child_table_repeats_is_not_merged(postgres):
    parent = postgres.table("id int PRIMARY KEY, v text", [(1, "a")])
    postgres.insert(postgres.create("TABLE", f"() INHERITS ({parent})"), [(1, "b")])
    with pytest.raises(etl.UsageError, match="several of its rows have id = 1"):
        postgres.write(rows((1, "c")), parent, mode="merge", key="id")


def test_an_overwrite_goes_by_a_referenced_column_that_may_be_null(postgres):
    table = postgres.table("id int GENERATED ALWAYS AS IDENTITY, v text UNIQUE")
    postgres.table(f"v text REFERENCES {table} (v)")
    for _ in range(2):
        postgres.write(rows((1, None), (2, None), (3, "c")), table, mode="overwrite")
    assert stored(postgres, table) == [(1, None), (2, None), (3, "c")]
    with pytest.raises(etl.EtlError, match='identity column "id" cannot be changed'):
        postgres.write(rows((4, "c")), table, mode="overwrite")
