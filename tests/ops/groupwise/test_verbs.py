"""What distinct, top and window keep, read, count and refuse."""

import json
import math
import uuid
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import etl
from etl.errors import ColumnTypeError, EtlError, MissingColumnError, UsageError
from etl.formats.csv import reader
from tests.support import Numbers, Tables, from_table

VERBS = {
    "distinct": lambda rows, **how: rows.distinct("k", **how),
    "top": lambda rows, **how: rows.groupby("k", **how).top(2, by="n"),
    "window": lambda rows, **how: rows.groupby("k", **how).window(order_by="n", before="lag(n)"),
}
every_verb = pytest.mark.parametrize("verb", VERBS.values(), ids=VERBS)
SMALL = pa.table({"k": [2, 1, 2, 1, 2], "n": [5, 4, 3, None, 1], "other": list("abcde")})


def in_splits(table, size):
    return etl.read(Tables([[table[at : at + size]] for at in range(0, len(table), size)]))


def computed(expression, table=SMALL, **how):
    groups = from_table(table).groupby("k")
    return groups.window(result=expression, **how).to_arrow()["result"]


@dataclass(frozen=True)
class Watched(Tables):
    offers: list = field(default_factory=list)

    def push_down(self, columns, predicate):
        self.offers.append((columns, predicate if predicate is None else str(predicate)))
        return self

    def read(self, split):
        assert self.offers != ["unread"]
        return super().read(split)


ODD = {
    pa.field("wide", pa.decimal256(76, 1)): [Decimal(10**74), None, Decimal("0.1")],
    pa.field("coded", pa.dictionary(pa.int8(), pa.string())): ["b", None, "a"],
    pa.field("view", pa.string_view()): ["longer than twelve bytes", None, ""],
    pa.field("list", pa.list_(pa.string_view())): [["a", None], None, []],
    pa.field("pair", pa.list_(pa.int8(), 2)): [[1, 2], None, [None, 1]],
    pa.field("map", pa.map_(pa.string(), pa.float32())): [[("a", 1.0)], None, []],
    pa.field("struct", pa.struct({"a": pa.bool_()})): [{"a": None}, None, {"a": True}],
    pa.field("uuid", pa.uuid()): [uuid.UUID(int=1).bytes, None, bytes(16)],
    pa.field("span", pa.month_day_nano_interval()): [(1, 0, 0), None, (0, 30, 0)],
    pa.field("nothing", pa.null()): [None] * 3,
    pa.field("k", pa.int16(), False, {"unit": "shop"}): [1, 2, 3],
    pa.field("n", pa.timestamp("ns", "Asia/Tokyo")): [1, None, 2],
}
ODD_TABLE = pa.table([pa.array(v, f.type) for f, v in ODD.items()], schema=pa.schema(list(ODD)))


@pytest.mark.parametrize(
    "verb",
    [
        lambda rows: rows.distinct(partitions=2),
        lambda rows: rows.groupby("k", partitions=2).top(1, by="n"),
        lambda rows: rows.groupby("k").window(order_by="n", i="rank()").drop("i").limit(3),
        lambda rows: rows.groupby("k").window(order_by="wide", i="rank()"),
    ],
)
def test_columns_keep_their_exact_types(verb):
    found = verb(in_splits(ODD_TABLE, 2)).sort("k").to_arrow().select(ODD_TABLE.column_names)
    assert found.schema.equals(ODD_TABLE.schema, check_metadata=True)
    assert found.drop_columns("n").to_pylist() == ODD_TABLE.drop_columns("n").to_pylist()


@pytest.mark.parametrize("key", ODD_TABLE.column_names)
def test_any_type_is_a_key(key):
    rows = in_splits(pa.concat_tables([ODD_TABLE] * 3), 2)
    groups = 1 if key == "nothing" else 3
    assert rows.distinct(key, partitions=3).count() == groups
    counted = rows.groupby(key, partitions=2).window(size="count(*)")
    assert counted.to_arrow()["size"].to_pylist() == [9 // groups] * 9


def test_a_value_from_another_row_keeps_its_exact_type():
    columns = {name: f'lag("{name}")' for name in ODD_TABLE.column_names}
    found = in_splits(ODD_TABLE, 2).groupby().window(columns).to_arrow()
    assert found.schema.types == ODD_TABLE.schema.types
    assert found["n"].cast(pa.int64()).to_pylist() == [None, 1, None]
    assert found.drop_columns("n")[1:].to_pylist() == ODD_TABLE.drop_columns("n")[:2].to_pylist()


def optional(values):
    return st.none() | values


TEXTS = optional(st.sampled_from(["", "a", "aa", "\0"]))
POINTS = st.fixed_dictionaries(
    {"x": optional(st.sampled_from([0.0, -0.0, math.nan, -math.nan])), "s": TEXTS}
)


@settings(max_examples=25)
@given(st.lists(optional(st.lists(optional(st.lists(optional(POINTS), max_size=2)), max_size=2))))
def test_nested_values_are_one_only_if_they_are_equal(values):
    kind = pa.list_(pa.large_list(pa.struct({"x": pa.float64(), "s": pa.string()})))
    values = [*values, [[], []], [[]], [None], *values[::-1]]
    table = pa.table({"v": pa.array(values, kind), "id": range(len(values))})
    firsts = {repr(v).replace("-0.0", "0.0"): i for i, v in reversed(list(enumerate(values)))}
    found = in_splits(table, 4).distinct("v", partitions=2).to_arrow()["id"].to_pylist()
    assert sorted(found) == sorted(firsts.values())


@pytest.mark.parametrize("groups", [3, 900])
def test_large_inputs_keep_source_order_among_ties(groups):
    random, size = np.random.default_rng(groups), 240_000
    k, n = random.integers(0, groups, size), random.integers(0, 4, size)
    table = pa.table({"k": k, "n": n, "id": np.arange(size), "x": random.normal(size=size)})
    columns = {
        "number": "row_number()",
        "before": "lag(id)",
        "first": "first_value(id)",
        "last": "last_value(id)",
        "recent": "list(id) over (rows 1 preceding)",
        "best": "arg_max(id, n)",
        "total": "sum(x)",
    }
    one, other = (
        in_splits(table, rows)
        .groupby("k", partitions=parts)
        .window(columns, order_by="n")
        .to_arrow()
        for rows, parts in [(size, 1), (17_000, 4)]
    )
    assert one == other
    frame = table.to_pandas().sort_values(["k", "n", "id"])
    by_key, by_peers = frame.groupby("k")["id"], frame.groupby(["k", "n"])["id"]
    expected = {
        "id": frame["id"],
        "number": by_key.cumcount() + 1,
        "before": by_key.shift(),
        "first": by_key.transform("first"),
        "last": by_peers.transform("last"),
        "best": by_peers.transform("first"),
    }
    for name, values in expected.items():
        np.testing.assert_array_equal(one[name].to_numpy(), values, name)
    rows = in_splits(table, 50_000)
    top = rows.groupby("k", partitions=3).top(3, by="n", descending=False)
    assert top.to_arrow()["id"].to_pylist() == by_key.head(3).tolist()
    assert rows.distinct("k", "n").to_arrow()["id"].to_pylist() == by_peers.head(1).tolist()


def test_a_list_of_a_whole_group_is_in_source_order():
    table = pa.table({"k": np.arange(3000) % 2, "id": np.arange(3000)})
    assert computed("list(id)", table)[-1].as_py() == list(range(1, 3000, 2))


@pytest.mark.parametrize(("verb", "kept"), [("distinct", 1), ("top", 2)])
def test_map_tasks_keep_only_their_own_best(tmp_path, verb, kept):
    rows = etl.read(Numbers(splits=4)).with_columns(k="n % 2")
    result = VERBS[verb](rows, partitions=2).write_parquet(tmp_path / "out")
    assert result.counters["MAP_OUTPUT_RECORDS"] == 40
    assert result.counters["COMBINE_OUTPUT_RECORDS"] == 4 * 2 * kept
    assert (result.counters["REDUCE_INPUT_GROUPS"], result.rows) == (2, 2 * kept)


@every_verb
def test_every_way_out_gives_the_same_rows(verb):
    expected = verb(from_table(SMALL)).to_arrow()
    for rows in in_splits(SMALL, 2), in_splits(SMALL, 2).map_batches(lambda batch: batch):
        dataset = verb(rows, partitions=3)
        assert (dataset.to_arrow(), dataset.head(2)) == (expected, expected[:2])
        assert (dataset.count(), dataset.schema) == (len(expected), expected.schema)
        assert len(parts := dataset.to_delayed()) == 3
        assert pa.concat_tables(part.compute() for part in parts) == expected
        assert "(k)" in str(dataset)


@every_verb
def test_no_rows_give_no_rows(verb):
    rows = in_splits(SMALL, 2)
    assert verb(rows.filter("false"), partitions=2).to_arrow() == verb(rows).to_arrow()[:0]
    assert verb(rows.flat_map(lambda row: []), partitions=2).count() == 0


@every_verb
def test_a_wrong_guess_of_types_is_put_right(tmp_path, monkeypatch, verb):
    monkeypatch.setattr(reader, "SAMPLE_BYTES", 64)
    (tmp_path / "a.csv").write_text("k,n,other\n" + "1,1,a\n" * 30_000 + "x,0.5,b\n")
    rows = etl.read_csv(tmp_path / "a.csv", split_size=70_000)
    last = verb(rows).select("k", "n").to_arrow()[-1:]
    assert last.to_pylist() == [{"k": "x", "n": 0.5}]


def test_a_column_that_the_sample_lacks_tells_whole_rows_apart(tmp_path):
    lines = [{"a": 1, "b": "x" * 100}] * 20_000 + [{"a": 1, "b": "x" * 100, "late": 1}]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert etl.read_jsonl(tmp_path / "a.jsonl").distinct().count() == 2


@every_verb
def test_only_used_columns_and_conditions_on_keys_reach_the_source(verb):
    source = Watched([[SMALL]])
    verb(etl.read(source)).filter(pc.field("k") == 1).filter(pc.field("n") > 1).select(
        "n"
    ).to_arrow()
    [(columns, predicate)] = source.offers
    assert columns == ["k", "n"]
    assert "k ==" in predicate
    assert "n >" not in predicate


def test_a_condition_on_a_column_that_a_window_replaces_stays_behind_it():
    source = Watched([[SMALL]])
    sizes = etl.read(source).groupby("k").window(k="count(*)")
    assert sizes.filter(pc.field("k") == 3).count() == 3
    assert source.offers == [(["k"], None)]


def test_without_keys_all_rows_are_one_group():
    everything = in_splits(SMALL, 2).groupby()
    assert everything.top(2, by="n").to_arrow()["n"].to_pylist() == [5, 4]
    numbered = everything.window(i="row_number()")
    assert numbered.select("i").to_arrow()["i"].to_pylist() == [1, 2, 3, 4, 5]
    assert numbered.count() == 5


@pytest.mark.parametrize("mode", [{"mode": "append"}, {"mode": "merge", "key": "k"}], ids=str)
@every_verb
def test_an_incremental_read_is_refused_where_it_would_see_only_new_rows(tmp_path, verb, mode):
    from_table(SMALL).write_parquet(tmp_path / "in")
    new = etl.read_parquet(tmp_path / "in", incremental=True)
    with pytest.raises(UsageError, match=r"sees only the new rows.*output of their own"):
        verb(new).write_parquet(tmp_path / "out", **mode)
    new.write_parquet(tmp_path / "own", mode="append")
    result = verb(etl.read_parquet(tmp_path / "own")).write_parquet(
        tmp_path / "out", mode="overwrite"
    )
    assert result.rows == verb(from_table(SMALL)).count()


def test_sums_are_exact_or_an_error():
    large = pa.table({"k": [1, 1], "n": [2**62, 2**62 - 1], "d": [Decimal("9" * 38)] * 2})
    assert computed("sum(n)", large) == pa.chunked_array([[2**63 - 1] * 2])
    for expression in "sum(n + 1)", "sum(d)":
        with pytest.raises(EtlError, match=r"Cannot compute .*sum"):
            computed(expression, large)
    assert computed("sum((n + 1)::decimal(38, 0))", large)[0].as_py() == 2**63 + 1


def test_a_range_measures_the_values_of_the_order():
    days = [date(2024, 1, day) for day in (9, 1, 3, 3)]
    table = pa.table({"k": [1] * 4, "day": days, "n": [0, 1, 2, 3]})
    recent = "list(n) over (range interval 2 days preceding)"
    assert computed(recent, table, order_by="day").to_pylist() == [[1], [1, 2, 3], [1, 2, 3], [0]]
    backwards = computed(recent, table, order_by="day", descending=True)
    assert backwards.to_pylist() == [[0], [2, 3], [2, 3], [2, 3, 1]]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("sum(N) over (partition by k)", [4, 4, 9, 9, 9]),
        ("string_agg(distinct other, '')", ["b", "bd", "e", "ce", "ace"]),
        (
            "'é ignore nulls)' || last(n /* ) */ IGNORE NULLS)",
            [f"é ignore nulls){n}" for n in "44135"],
        ),
        ("count_if(n > 3)", [1, 1, 0, 0, 1]),
        ("now() = first(now())", [True] * 5),
    ],
)
def test_calls_are_found_wherever_they_stand(expression, expected):
    assert computed(expression, order_by="n").to_pylist() == expected


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"x": "sum(n) over (partition by other)"}, UsageError, "a partition other than"),
        ({"x": "fill(n)"}, UsageError, "interpolates"),
        ({"x": "(select 1)"}, UsageError, "subquery"),
        ({"x": "sum(lag(n))"}, UsageError, "inside another"),
        ({"x": "lag(othr)"}, MissingColumnError, '"other"'),
        ({"x": "lagg(n)"}, UsageError, '"lag"'),
        ({"x": "lag(n"}, UsageError, "not valid SQL"),
        ({"x": "sum(other)"}, ColumnTypeError, r'Cannot compute "sum\(other\)"'),
        ({"x": "sum(n) over (range 1 preceding)"}, UsageError, "order_by= must be one column"),
        ({"x": "sum(n) over (rows 1 preceding exclude ties)"}, UsageError, "RANGE or GROUPS"),
        ({"x": "rank()", "order_by": "m"}, MissingColumnError, '"m"'),
        ({"x": "rank()", "descending": True}, UsageError, "needs order_by="),
        ({"x": ("n", "sum")}, UsageError, "names with SQL"),
        ({"order_by": "n"}, UsageError, "names with SQL"),
    ],
)
def test_a_mistake_is_reported_before_any_row_is_read(arguments, error, message):
    groups = etl.read(Watched([[SMALL]], ["unread"])).groupby("k")
    with pytest.raises(error, match=message):
        groups.window(**arguments).to_arrow()


def test_bad_arguments_are_named():
    rows = from_table(ODD_TABLE)
    for call, message in [
        (lambda: rows.distinct("kk"), '"kk"'),
        (lambda: rows.distinct(partitions=0), "partitions="),
        (lambda: rows.groupby("k").top(-1, by="n"), "top takes a number"),
        (lambda: rows.groupby("k").top(1, by=[]), "Name a column"),
        (lambda: rows.groupby("k").top(1, by="list"), 'cannot order by "list"'),
        (lambda: rows.groupby("k").top(1, by="n", descending=[True, False]), "descending="),
    ]:
        with pytest.raises(EtlError, match=message):
            call().count()
