"""Each verb gives PostgreSQL's rows in one order, however they are cut into tasks and reducers."""

import math
from datetime import date
from decimal import Decimal

import psycopg
import pyarrow as pa
import pytest
import sqlalchemy as sa
from hypothesis import given, settings
from hypothesis import strategies as st

import etl
from tests.support import Tables

KINDS = [
    (pa.int8(), "int", [-128, 0, 1, 127]),
    (pa.int64(), "bigint", [-(2**63), -1, 5, 2**63 - 1]),
    (pa.uint64(), "numeric", [0, 7, 2**63, 2**64 - 1]),
    (pa.float64(), "float8", [0.0, -0.0, math.nan, -math.nan, math.inf, -1.5]),
    (pa.decimal256(76, 2), "numeric", [Decimal(each) for each in ("-1e70", "-0.01", "3", "1e70")]),
    (pa.string(), 'text collate "C"', ["", "a", "ab", "B", "é"]),
    (pa.string_view(), 'text collate "C"', ["", "a", "longer than twelve bytes"]),
    (pa.dictionary(pa.int8(), pa.string()), 'text collate "C"', ["z", "a", "m"]),
    (pa.bool_(), "bool", [True, False]),
    (pa.date32(), "date", [date(1900, 1, 1), date(2024, 2, 29), date(2024, 3, 1)]),
]
AMOUNTS = (pa.int64(), "int", list(range(1, 7)))

# For PostgreSQL, `peers` is the order that is asked for, and `turns` breaks its ties.
WINDOWS = {
    "rank()": "rank() over peers",
    "dense_rank()": "dense_rank() over peers",
    "cume_dist()": "cume_dist() over peers",
    "row_number()": "row_number() over turns",
    "ntile(3)": "ntile(3) over turns",
    "v - lag(v)": "v - lag(v) over turns",
    "lead(id, 2, -1)": "lead(id, 2, -1) over turns",
    "sum(v)": "sum(v) over peers",
    "v / sum(v)": "v::float8 / sum(v) over peers",
    "sum(v) over ()": "sum(v) over whole",
    "count(*) filter (where v > 3)": "count(*) filter (where v > 3) over peers",
    "first_value(id)": "first_value(id) over turns",
    "last_value(id)": "(array_agg(id) over whole)[count(*) over peers]",
    "list(id)": "(array_agg(id) over whole)[:count(*) over peers]",
    "first_value(v ignore nulls)": (
        "(array_remove((array_agg(v) over whole)[:count(*) over peers], null))[1]"
    ),
    "lag(v ignore nulls)": (
        "(array_agg(v) filter (where v is not null) over before)[count(v) over before]"
    ),
    "sum(v) over (rows 2 preceding)": "sum(v) over (turns rows 2 preceding)",
    "list(id) over (range between current row and unbounded following)": (
        "(array_agg(id) over whole)[rank() over peers:]"
    ),
    "count(v) over (range unbounded preceding exclude ties)": (
        "count(v) over (peers range unbounded preceding exclude ties)"
    ),
    "row_number() over (order by v desc)": (
        "row_number() over (partition by {group} order by v desc nulls last, {order}, id)"
    ),
    "list(id) over (groups 1 preceding)": (
        "(array_agg(id) over whole)"
        "[1 + count(*) over peers - count(*) over (peers groups 1 preceding):count(*) over peers]"
    ),
}


@pytest.fixture(scope="module")
def postgres(postgres_url):
    url = sa.make_url(postgres_url).set(drivername="postgresql").render_as_string(False)
    with psycopg.connect(url, autocommit=True) as connection:
        yield connection


class Case:
    """Rows of `id`, the keys `a` and `b`, the order `x` and `y`, and the amount `v`."""

    def __init__(self, draw):
        self.kinds = {name: draw(st.sampled_from(KINDS)) for name in "abxy"} | {"v": AMOUNTS}
        row = st.tuples(*(st.sampled_from([None, *kind[2]]) for kind in self.kinds.values()))
        rows = draw(st.lists(row, min_size=draw(st.sampled_from([0, 25])), max_size=60))
        self.columns = {name: [each[i] for each in rows] for i, name in enumerate(self.kinds)}
        self.size = len(rows)
        self.keys = draw(st.sampled_from([[], ["a"], ["a"], ["a", "b"]]))
        self.by = draw(st.sampled_from([["x"], ["x", "y"]]))
        self.descending = [draw(st.booleans()) for _ in self.by]
        self.split = draw(st.sampled_from([3, 11, 100]))
        self.partitions = draw(st.sampled_from([None, 2, 5]))

    def __repr__(self):
        return repr(vars(self))

    @property
    def dataset(self):
        def piece(start):
            rows = slice(start, start + self.split)
            own = {n: pa.array(self.columns[n][rows], kind[0]) for n, kind in self.kinds.items()}
            return [pa.table({"id": pa.array(range(self.size)[rows], pa.int64()), **own})]

        return etl.read(Tables(list(map(piece, range(0, self.size or 1, self.split)))))

    @property
    def groups(self):
        return self.dataset.groupby(self.keys, partitions=self.partitions)

    def ask(self, postgres, query):
        ways = zip(self.by, self.descending, strict=True)
        order = ", ".join(f"{name} {'desc' * down} nulls last" for name, down in ways)
        types = {name: kind[1] for name, kind in self.kinds.items()}
        rows = (
            f"select id::int - 1 id, {', '.join(f'{n}::{t} {n}' for n, t in types.items())}, 0 z "
            f"from unnest({', '.join(['%s::text[]'] * 5)}) with ordinality u(a, b, x, y, v, id)"
        )
        texts = [[v if v is None else str(v) for v in each] for each in self.columns.values()]
        query = query.format(group=", ".join([*self.keys, "z"]), order=order or "z")
        return postgres.execute(f"with t as ({rows}) {query}", texts).fetchall()


CASES = st.composite(lambda draw: Case(draw))()


def rows_of(dataset, *names):
    return list(zip(*dataset.to_arrow().select(names).to_pydict().values(), strict=True))


def check_distinct(postgres, case):
    case.keys = case.keys or ["a", "b", "x", "y", "v"]
    expected = case.ask(postgres, "select min(id) from t group by {group} order by {group}")
    assert rows_of(case.dataset.distinct(case.keys, partitions=case.partitions), "id") == expected
    whole_rows = case.dataset.select(case.keys).distinct(partitions=case.partitions)
    source = rows_of(case.dataset, *case.keys)
    assert repr(rows_of(whole_rows, *case.keys)) == repr([source[row] for (row,) in expected])
    assert whole_rows.count() == len(expected)


def check_top(postgres, case, n):
    numbered = "select *, row_number() over (partition by {group} order by {order}, id) n from t"
    expected = case.ask(
        postgres, f"select id from ({numbered}) s where n <= {n} order by {{group}}, n"
    )
    assert rows_of(case.groups.top(n, case.by, case.descending), "id") == expected


def check_window(postgres, case, is_ordered):
    if not is_ordered:
        case.by = case.descending = []
    expected = case.ask(
        postgres,
        f"select id, {', '.join(WINDOWS.values())} from t window "
        "peers as (partition by {group} order by {order}), "
        "turns as (partition by {group} order by {order}, id), "
        "before as (turns rows between unbounded preceding and 1 preceding), "
        "whole as (turns rows between unbounded preceding and unbounded following) "
        "order by {group}, {order}, id",
    )
    columns = {each: each for each in WINDOWS}
    found = case.groups.window(columns, order_by=case.by, descending=case.descending)
    assert rows_of(found, "id", *WINDOWS) == expected


@settings(max_examples=30)
@given(CASES)
def test_distinct_keeps_the_first_row_of_each_key(postgres, case):
    check_distinct(postgres, case)


@given(CASES, st.integers(0, 4))
def test_top_keeps_the_rows_that_row_number_does(postgres, case, n):
    check_top(postgres, case, n)


@settings(max_examples=25)
@given(CASES, st.sampled_from([True, True, False]))
def test_windows_have_the_meaning_of_sql(postgres, case, is_ordered):
    check_window(postgres, case, is_ordered)


@settings(max_examples=2)
@given(CASES.filter(lambda case: case.size and case.partitions and case.split > 3))
def test_a_cluster_gives_the_same(postgres, client, case):
    check_top(postgres, case, 2)
    check_window(postgres, case, True)
    check_distinct(postgres, case)


@settings(max_examples=15)
@given(CASES, st.integers(0, 30))
def test_a_limit_after_a_sort_takes_the_first_rows_of_that_order(postgres, case, n):
    expected = case.ask(postgres, f"select id from t order by {{order}}, id limit {n}")
    assert (
        rows_of(case.dataset.sort(case.by, descending=case.descending).limit(n), "id") == expected
    )
