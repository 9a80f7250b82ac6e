"""A sync into tables that refer to each other."""

import pytest

from tests.databases.backends import MARIADB, MYSQL8, POSTGRES, SQLITE
from tests.sync.shop import statuses
from tests.sync.warehouse import KINDS, into


def refers(column, table, action=""):
    return f"{column} INTEGER, FOREIGN KEY ({column}) REFERENCES {table} (id) {action}"


def make(shop, warehouse, **tables):
    """Make the same tables in both. The shop's SQLite does not enforce their keys."""
    for name, columns in tables.items():
        shop.table(name, columns, 0)
        warehouse.run(f"CREATE TABLE {name} ({columns})")


def make_orders(shop, warehouse, action=""):
    """Their names are in neither of the orders in which they depend on each other."""
    make(
        shop,
        warehouse,
        people="id INTEGER PRIMARY KEY, mail VARCHAR(9) UNIQUE",
        bills=f"id INTEGER PRIMARY KEY, {refers('person', 'people', action)}",
        items=refers("bill", "bills", action),
    )
    shop.run(
        "INSERT INTO people VALUES (1, 'a'), (2, 'b'), (3, 'c'), (4, 'd'), (5, 'e')",
        "INSERT INTO bills VALUES (10, 1), (20, 2), (30, 3)",
        "INSERT INTO items VALUES (10), (20), (20), (30)",
    )
    shop.sync()
    warehouse.assert_mirrored("people", "bills", "items")


@into(*KINDS)
@pytest.mark.parametrize("action", ["", "ON DELETE CASCADE"])
def test_rows_come_go_and_change_their_parents_in_one_run(shop, warehouse, action):
    make_orders(shop, warehouse, action)
    shop.run(
        "DELETE FROM items WHERE bill = 10",
        "DELETE FROM bills WHERE id = 10",
        "DELETE FROM people WHERE id < 3",
        "INSERT INTO people VALUES (6, 'a')",  # It takes the address of one who has gone.
        "UPDATE bills SET person = 6 WHERE id = 20",
        "INSERT INTO bills VALUES (60, 6)",
        "INSERT INTO items VALUES (60)",
    )
    assert shop.sync()["people"].facts()["removed"] == 2
    warehouse.assert_mirrored("people", "bills", "items")
    assert shop.sync()["people"].result.rows == 0
    shop.run("DELETE FROM people WHERE id = 3", "UPDATE bills SET person = 4 WHERE id = 30")
    shop.sync('mode = "overwrite"')
    warehouse.assert_mirrored("people", "bills", "items")


@into(*KINDS)
def test_joined_tables_are_published_together_or_not_at_all(shop, warehouse):
    make_orders(shop, warehouse, "ON DELETE CASCADE")
    before = warehouse.contents()
    shop.run("INSERT INTO people VALUES (6, 'f')", "INSERT INTO items VALUES (99)")
    failed = shop.fail(match="Foreign keys join bills, items, people")
    assert set(statuses(failed).values()) == {"failed"}
    assert warehouse.contents() == before

    # A cascade would take rows that the source still has.
    shop.run("DELETE FROM items WHERE bill = 99")
    shop.fail('[tables.people]\nwhere = "id > 1"', "has id = 1, and .*bills.* refers to it")
    assert warehouse.contents() == before


@into(*KINDS, MYSQL8)
def test_a_table_that_refers_to_itself(shop, warehouse):
    make(shop, warehouse, staff=f"id INTEGER PRIMARY KEY, {refers('boss', 'staff')}")
    shop.run("INSERT INTO staff VALUES (1, 3), (2, 3), (3, 4), (4, 4), (5, NULL)")
    shop.sync()
    shop.run("DELETE FROM staff WHERE id IN (3, 4)", "UPDATE staff SET boss = 9 WHERE id < 3")
    shop.fail(match="(?i)foreign key")
    shop.run("INSERT INTO staff VALUES (9, NULL)")
    shop.sync()
    warehouse.assert_mirrored("staff")


@into(*KINDS)
def test_two_tables_that_refer_to_each_other(shop, warehouse):
    backend = warehouse.url.partition(":")[0]
    later = "DEFERRABLE" * backend.startswith("postgres")
    for name, other in (("shops", "staff"), ("staff", "shops")):
        shop.table(name, "id INTEGER PRIMARY KEY, other INTEGER", [(1, 1), (2, 2)])
        key = refers("other", other) if backend == "sqlite" else "other INTEGER"
        warehouse.run(f"CREATE TABLE {name} (id INTEGER PRIMARY KEY, {key})")
    for name, other in (("shops", "staff"), ("staff", "shops")) * (backend != "sqlite"):
        warehouse.run(f"ALTER TABLE {name} ADD FOREIGN KEY (other) REFERENCES {other} (id) {later}")
    shop.sync()
    shop.run(*(f"UPDATE {name} SET id = 3, other = 3 WHERE id = 2" for name in ("shops", "staff")))
    shop.sync()
    warehouse.assert_mirrored("shops", "staff")


@into(SQLITE)
def test_more_tables_than_sqlite_can_attach_files(shop, warehouse):
    chain = {f"t{n}": f"id INTEGER PRIMARY KEY, {refers('up', f't{n + 1}')}" for n in range(11)}
    make(shop, warehouse, **chain, t11="id INTEGER PRIMARY KEY, up INTEGER")
    shop.run(*(f"INSERT INTO t{n} VALUES (1, 1)" for n in range(12)))
    shop.sync()
    warehouse.assert_mirrored(*chain)


@into(POSTGRES, MARIADB)
def test_a_table_outside_the_run_keeps_its_own_rule(shop, warehouse):
    make_orders(shop, warehouse)
    warehouse.run(
        f"CREATE TABLE notes ({refers('person', 'people', 'ON DELETE CASCADE')})",
        "INSERT INTO notes VALUES (4), (5)",
    )
    shop.run("DELETE FROM people WHERE id = 4")
    shop.sync()
    assert warehouse.rows("notes") == [(5,)]
