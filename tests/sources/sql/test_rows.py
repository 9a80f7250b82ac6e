"""Every row arrives once, in even pages, whatever the table looks like."""

import datetime as dt
import uuid
from collections import Counter
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sqlalchemy as sa
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.databases.backends import pages, rows_of

WORDS = [
    "a",
    "A",
    "b ",
    "B",
    "é",
    "E",
    "ß",
    "ss",
    "中",
    "",
    " ",
    "o'k",
    "50%",
    "a\\b",
    ":x",
    "{0}",
    "😀",
]
KEYS = {
    "BIGINT": [-(2**63) + 1, -1, 0, *(2**53 + i for i in range(9)), 2**63 - 1],
    "DECIMAL(30,10)": [Decimal(10**19) + Decimal(i).scaleb(-8) for i in range(12)],
    "DOUBLE PRECISION": [-1e300, -0.1, 0.0, 1e-300, 0.1, 0.1 + 0.2, 0.3, 1 / 3, 2.5, 1e22, 1e300],
    "FLOAT": [i / 10 for i in range(-6, 6)],
    "DATE": [dt.date(1, 1, 1), *(dt.date(2024, 2, 20 + i) for i in range(10)), dt.date.max],
    "TIMESTAMP": [dt.datetime(2024, 3, 10, 2, 30, 0, 10 * i) for i in range(12)],
    "TIME": [dt.time(2 * i, 30) for i in range(12)],
    "VARCHAR(40)": WORDS,
    "UUID": [str(uuid.uuid5(uuid.NAMESPACE_DNS, str(i))) for i in range(12)],
}


def numbers(dataset, column="n"):
    """The values of a column, read in a job and again page by page. Both must agree."""
    in_job = sorted(dataset.to_arrow()[column].to_pylist())
    assert sorted(n for page in pages(dataset) for n in page[column].to_pylist()) == in_job
    return in_job


def test_a_null_in_the_split_column_is_read_once(db):
    table = db.table("k INTEGER, n INTEGER", [(1, 0), (None, 1), (9, 2)])
    dataset = db.read(table, split_by="k", rows_per_split=1)
    assert [len(page) for page in pages(dataset)] == [1, 1, 1]
    assert numbers(dataset) == [0, 1, 2]


def test_skewed_keys_give_even_pages(db):
    table = db.table("n BIGINT NOT NULL PRIMARY KEY", [(n,) for n in [*range(1, 1001), 10**12]])
    dataset = db.read(table, splits=4)
    sizes = [len(page) for page in pages(dataset)]
    assert sorted(sizes) == [250, 250, 250, 251]
    assert [page.estimated_rows for page in dataset.plan()] == sizes


@pytest.mark.parametrize("indexed", [False, True], ids=["scanned", "indexed"])
@pytest.mark.parametrize("type_", KEYS)
def test_any_type_can_be_the_key(db, type_, indexed):
    if type_.startswith("DECIMAL") and not indexed:  # In the index, n tells rounded keys apart.
        db.needs("exact decimals")
    keys = [*KEYS[type_], None, *KEYS[type_][:3], None]
    table = db.table(
        f"k {db.type(type_)}, n INTEGER NOT NULL", [(k, n) for n, k in enumerate(keys)]
    )
    if indexed:
        db.index(table, "k, n", unique=True)
    dataset = db.read(table, split_by=["k", "n"] if indexed else "k", splits=6)
    assert len(dataset.plan()) >= 5
    assert numbers(dataset) == list(range(len(keys)))


SHAPES = {
    "text key": "a VARCHAR(20) NOT NULL PRIMARY KEY, b INTEGER, n INTEGER",
    "two-column key": "a VARCHAR(20), b INTEGER NOT NULL, n INTEGER NOT NULL, PRIMARY KEY (b, n)",
    "unique index": "a VARCHAR(20) UNIQUE, b INTEGER, n INTEGER",
    "no key": "a VARCHAR(20), b INTEGER, n INTEGER",
}


@pytest.mark.parametrize("through", ["table", "view", "query"])
@pytest.mark.parametrize("shape", SHAPES)
def test_splits_without_help(db, shape, through):
    table = db.table(SHAPES[shape], [(f"k{n * 7919 % 1000}", n % 2, n) for n in range(200)])
    select = f"SELECT a, b, n FROM {table}"
    if through == "query":
        dataset = db.read(query=select, rows_per_split=50)
    else:
        name = db.create("VIEW", f"AS {select}") if through == "view" else table
        dataset = db.read(name, rows_per_split=50)
    assert [len(page) for page in pages(dataset)] == [50] * 4
    assert numbers(dataset) == list(range(200))


def test_the_plan_names_its_key_and_the_reason(db):
    db.needs("index catalogue")
    table = db.table("a INTEGER, n INTEGER NOT NULL PRIMARY KEY", [(n, n) for n in range(9)])
    (note,) = db.read(table, splits=3).plan().notes
    assert note == "Ranges of the key n, because it is the primary key."


def test_an_index_with_few_values_is_passed_over(db):
    table = db.table("flag INTEGER, n INTEGER", [(int(n == 0), n) for n in range(120)])
    db.index(table, "flag")
    assert [len(page) for page in pages(db.read(table, splits=4))] == [30] * 4


def test_columns_with_few_values_are_combined(db):
    rows = [(n % 3, n // 3 % 3, n // 9 % 3) for n in range(270)]
    view = db.create(
        "VIEW", f"AS SELECT * FROM {db.table('a INTEGER, b INTEGER, c INTEGER', rows)}"
    )
    parts = pages(db.read(view, splits=9))
    assert [len(page) for page in parts] == [30] * 9
    assert Counter(rows_of(pa.concat_tables(parts))) == Counter(rows)


def test_a_frequent_value_gets_a_page_to_itself(db):
    keys = [*range(10), *[50] * 80, *range(100, 110)]
    table = db.table("k INTEGER, n INTEGER", [(k, n) for n, k in enumerate(keys)])
    dataset = db.read(table, split_by="k", splits=10)
    assert [len(page) for page in pages(dataset)] == [10, 80, 10]
    assert numbers(dataset) == list(range(100))


def test_an_unindexed_column_is_not_scanned_for_hundreds_of_pages(db):
    table = db.table("n INTEGER", [(n,) for n in range(600)])
    plan = db.read(table, split_by="n", rows_per_split=2).plan()
    assert len(plan) == 24
    assert "without an index" in plan.notes[1]


def test_a_large_table_is_split_by_default_from_a_sample(db):
    seed = db.table("n INTEGER", [(n,) for n in range(210)])
    table = db.table("k BIGINT")
    db.run(f"INSERT INTO {table} SELECT (a.n * 210 + b.n) * (a.n + 1) FROM {seed} a, {seed} b")
    sizes = [len(page) for page in pages(db.read(table, split_by="k"))]
    assert sum(sizes) == 210 * 210
    assert len(sizes) == 4
    assert max(sizes) < 1.2 * sum(sizes) / 4


@pytest.mark.parametrize("paging", ["range", "offset"])
def test_an_empty_table_keeps_its_schema(db, paging, tmp_path):
    columns = "n BIGINT NOT NULL PRIMARY KEY, price DECIMAL(9,2), born DATE"
    db.read(db.table(columns), paging=paging).write_parquet(str(tmp_path / "out"))
    written = pq.read_table(tmp_path / "out")
    assert written.num_rows == 0
    assert written.schema.types == [pa.int64(), pa.decimal128(9, 2), pa.date32()]


def test_offset_pages_are_ordered_and_end_short(db):
    table = db.table("n INTEGER NOT NULL PRIMARY KEY", [(n * 7 % 25,) for n in range(25)])
    parts = pages(db.read(table, paging="offset", rows_per_split=10))
    assert [len(page) for page in parts] == [10, 10, 5]
    assert pa.concat_tables(parts)["n"].to_pylist() == list(range(25))


def test_offset_pages_without_a_key_order_by_every_column(db):
    rows = [(word, n % 2) for n in range(4) for word in ["a", "A", "a ", None]]
    dataset = db.read(db.table("w VARCHAR(5), n INTEGER", rows), paging="offset", rows_per_split=3)
    assert "every selected column" in dataset.plan().notes[0]
    assert Counter(rows_of(pa.concat_tables(pages(dataset)))) == Counter(rows)


def test_columns_and_where_go_into_each_statement(db):
    rows = [(n, f"x:{n}%", n) for n in range(40)]
    table = db.table("n INTEGER NOT NULL PRIMARY KEY, w VARCHAR(9), unwanted INTEGER", rows)
    where = "w LIKE 'x:1%' OR n = 39 -- a comment"
    dataset = db.read(table, columns=["w", "n"], where=where, splits=3)
    assert dataset.schema.names == ["w", "n"]
    assert all("LIKE" in page.sql and "unwanted" not in page.sql for page in dataset.plan())
    assert numbers(dataset) == [1, *range(10, 20), 39]


def test_the_key_need_not_be_selected(db):
    table = db.table("k INTEGER NOT NULL PRIMARY KEY, n INTEGER", [(n, n % 2) for n in range(10)])
    assert numbers(db.read(table, columns=["n"], splits=3)) == [0] * 5 + [1] * 5


def test_bounds_leave_out_rows_beyond_them(db):
    table = db.table("k INTEGER, n INTEGER", [(None, -1), *((n, n) for n in range(10))])
    assert numbers(db.read(table, split_by="k", bounds=(3, 6), splits=2)) == [-1, 3, 4, 5, 6]


def test_a_query_may_come_from_sqlalchemy(db):
    name = db.table("n INTEGER, w VARCHAR(9)", [(n, f"{n % 2}%'") for n in range(10)])
    name, n, w = (sa.quoted_name(each, True) for each in (name, "n", "w"))
    n, w = sa.column(n, sa.Integer), sa.column(w, sa.String)
    query = sa.select(n, w).select_from(sa.table(name)).where(w == "1%'")
    assert numbers(db.read(query=query, where=n > 1, splits=2)) == [3, 5, 7, 9]


def test_a_query_that_may_not_repeat_itself_is_one_page(db):
    db.needs("LIMIT")
    table = db.table("n INTEGER", [(n,) for n in range(30)])
    dataset = db.read(query=f"SELECT n FROM {table} LIMIT 20;", rows_per_split=5)
    assert len(dataset.plan()) == 1
    assert "LIMIT" in dataset.plan().notes[0]
    assert len(set(numbers(dataset))) == 20


def test_a_query_that_aggregates_runs_once_by_default(db):
    table = db.table("n INTEGER", [(n % 3,) for n in range(9)])
    dataset = db.read(query=f"SELECT n FROM {table} GROUP BY n")
    assert "GROUP BY" in dataset.plan().notes[0]
    assert numbers(dataset) == [0, 1, 2]


def test_a_column_made_from_the_clock_is_never_the_key(db):
    table = db.table("n INTEGER", [(n,) for n in range(9)])
    selected = f"SELECT n, CURRENT_TIMESTAMP AS seen FROM {table}"
    filtered = f"SELECT n FROM {table} WHERE CURRENT_TIMESTAMP IS NOT NULL"
    assert [len(db.read(query=q, splits=3).plan()) for q in (selected, filtered)] == [1, 3]


def test_a_sqlite_union_of_text_and_numbers_repeats_no_row(sqlite):
    texts, integers = (
        sqlite.table(f"k {type_}, n INTEGER", [(n % 20, n) for n in range(first, first + 20)])
        for type_, first in (("TEXT", 0), ("INTEGER", 20))
    )
    query = f"SELECT * FROM {texts} UNION ALL SELECT * FROM {integers}"
    assert numbers(sqlite.read(query=query, split_by="k", splits=8)) == list(range(40))


def test_a_query_keeps_its_order(db):
    db.needs("order in a subquery")
    table = db.table("n INTEGER", [(n,) for n in range(30)])
    result = db.read(query=f"SELECT n FROM {table} ORDER BY n DESC").to_arrow()
    assert result["n"].to_pylist() == list(range(29, -1, -1))


def test_odd_names(db):
    names = ["select", "Mixed Case", 'q"uo`te', "100%", "a:b", "{0}", "a.b", "naïve?", "it's"]
    table = f"Odd {uuid.uuid4().hex[:8]}.%s'; --"
    columns = ", ".join(f"{db.quote(name)} INTEGER NOT NULL" for name in names)
    key = ", ".join(map(db.quote, names[2:6]))
    rows = [(n,) * len(names) for n in range(9)]
    db.table(f"{columns}, PRIMARY KEY ({key})", rows, db.quote(table))
    for paging in ("range", "offset"):
        result = db.read(table, splits=3, paging=paging).to_arrow()
        assert result.column_names == names
        assert sorted(rows_of(result)) == rows


def test_a_table_in_another_schema(db):
    db.needs("schemas")
    schema = db.create("SCHEMA", "")
    table = db.table("n INTEGER NOT NULL PRIMARY KEY", [(n,) for n in range(6)], f"{schema}.orders")
    for spelling in (table, table.upper(), f"{db.quote(schema)}.{db.quote('orders')}"):
        assert numbers(db.read(spelling, splits=2)) == list(range(6))


@pytest.mark.parametrize("paging", ["range", "offset"])
def test_pages_together_equal_the_table(db, paging):
    table = db.table("a VARCHAR(5), b INTEGER, n INTEGER")
    db.index(table, "a, b, n", unique=True)

    @settings(max_examples=10)
    @given(
        st.lists(
            st.tuples(st.sampled_from([None, *WORDS]), st.none() | st.integers(0, 3)), max_size=25
        ),
        st.sampled_from([None, "a", "b", ["b", "a"]]),
        st.integers(1, 6),
    )
    def law(keys, split_by, splits):
        rows = [(*key, n) for n, key in enumerate(keys)]
        db.run(f"DELETE FROM {table}")
        db.insert(table, rows)
        result = db.read(table, split_by=split_by, splits=splits, paging=paging).to_arrow()
        assert Counter(rows_of(result)) == Counter(rows)

    law()


def test_writes_between_pages_neither_drop_nor_repeat_a_row(db):
    rows = [(n, n) for n in range(0, 80, 2)]
    table = db.table("n INTEGER NOT NULL PRIMARY KEY, sort_key INTEGER", rows)
    first, *others = db.read(table, splits=4).to_delayed()
    seen = first.compute()["n"].to_pylist()
    db.run(f"UPDATE {table} SET sort_key = 1000 WHERE n = 0")
    db.run(f"UPDATE {table} SET sort_key = -1 WHERE n = 78")
    db.run(f"DELETE FROM {table} WHERE n = 2")
    db.insert(table, [(1, 1), (3, 3), (500, 500)])
    seen += [n for part in others for n in part.compute()["n"].to_pylist()]
    assert sorted(seen) == [*range(0, 80, 2), 500]


def test_a_null_key_that_appears_after_planning_is_read(db):
    table = db.table("k INTEGER, n INTEGER", [(n, n) for n in range(6)])
    parts = db.read(table, split_by="k", splits=2).to_delayed()
    db.insert(table, [(None, 6)])
    assert len(parts) == 2
    assert sorted(n for part in parts for n in part.compute()["n"].to_pylist()) == list(range(7))
