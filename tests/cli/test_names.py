"""How the import commands read and give the names of columns and tables."""

import re
import sqlite3
from contextlib import closing

import pytest

import etl


@pytest.mark.parametrize("key", ["ID", '"id"', "orders.Id"])
def test_a_merge_key_is_matched_as_other_columns_are(run, shop, key):
    command = ["import", "--connect", shop, "--table", "orders", "--as-parquetfile"]
    run(*command)
    run(*command, "--where", "id < 3", "--merge-key", key)
    assert etl.read_parquet("orders").count() == 8
    assert 'no column "di"' in run(*command, "--merge-key", "di", code=2).stderr


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        ("import --table main.orders", ["orders"]),
        ('import --table "orders"', ["orders"]),
        ('import --table "old.orders"', ["old_orders"]),
        ("import --schema main --table old.orders", ["old_orders"]),
        ("import-all-tables", ["notes", "old_orders", "orders"]),
    ],
)
def test_a_hive_table_has_the_whole_name_without_the_schema(run, shop, flags, names):
    with closing(sqlite3.connect("shop.db")) as database:
        database.execute('CREATE TABLE "old.orders" (id INTEGER PRIMARY KEY)')
    statements = run(*flags.split(), "--connect", shop, "--hive-ddl", "--dry-run").stdout
    assert sorted(re.findall(r"TABLE `(.*)` \(", statements)) == names
