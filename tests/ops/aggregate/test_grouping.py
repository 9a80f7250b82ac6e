import pickle

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given
from hypothesis import strategies as st

from etl.attempt import Attempt
from etl.errors import UsageError
from etl.ops.aggregate import Aggregation, Grouping, combiner, group_starts
from etl.ops.run import Run
from tests.ops.aggregate.support import aggregate, cut, one, reducers

FLOATS = [None, 0.0, -0.0, 1.0, np.nan, -np.nan]
SCHEMA = pa.schema(
    [pa.field("k", pa.string(), False), ("v", pa.int32()), ("l", pa.list_(pa.int8()))]
)


@pytest.mark.parametrize(
    ("keys", "measures", "partitions", "message"),
    [
        (["k"], {"n": ("v", "summ")}, 1, 'Did you mean "sum"'),
        (["k"], {"n": "sum"}, 1, "takes a column and an aggregation"),
        (["k"], {"n": ("v", sum)}, 1, "etl.Aggregation or map_groups"),
        (["k"], {"k": ("v", "sum")}, 1, 'two columns named "k"'),
        (["k", "k"], {}, 1, 'two columns named "k"'),
        ([0], {}, 1, "takes column names"),
        ([], {}, 1, "Name something to compute"),
        (["k"], {}, 0, "from 1 up"),
        (["k"], {}, 1.5, "from 1 up"),
        (["K"], {}, 1, 'Did you mean "k"'),
        (["k"], {"n": ("w", "size")}, 1, 'no column "w"'),
        (["l"], {}, 1, 'Cannot group by "l"'),
    ],
)
def test_mistakes_are_explained(keys, measures, partitions, message):
    with pytest.raises(UsageError, match=message):
        Grouping.aggregating(keys, measures, partitions).output_schema(SCHEMA)


def test_a_grouping_describes_itself():
    grouping = Grouping.aggregating(["k"], {"total": ("v", "sum")})
    assert grouping.describe() == "groupby(k).agg(total=sum(v))"
    assert grouping.columns == ("k", "v")
    assert grouping.output_schema(SCHEMA) == pa.schema([SCHEMA.field("k"), ("total", pa.int64())])
    assert pickle.loads(pickle.dumps(grouping)) == grouping


def test_own_aggregations_are_combined_across_maps():
    product = Aggregation("product", *[lambda groups, v: groups.reduce("product", v)] * 2)
    median = Aggregation(
        "median",
        chunk=lambda groups, values: groups.lists(values),
        combine=lambda groups, lists: type(groups).lists(*groups.flatten(lists)),
        finish=lambda lists: pa.array([np.median(each) for each in lists.to_pylist()], "float64"),
    )
    table = {"k": [1, 2, 1, 1, 2], "v": [2, 3, 9, 4, 5]}
    result = aggregate(table, ["k"], product=("v", product), median=("v", median))
    assert result.to_pydict() == {"k": [1, 2], "product": [72, 15], "median": [4, 4]}


@pytest.mark.parametrize(
    ("chunk", "error", "message"),
    [
        (lambda groups, v: v, UsageError, "one value for each group"),
        (lambda groups, v: 3, UsageError, "one value for each group"),
        (lambda groups, v: (groups.min(v), groups.max(v)), UsageError, "needs a finish"),
        (lambda groups, v: pa.nulls(groups.length), UsageError, "result_type="),
        (lambda groups, v: 1 / 0, ZeroDivisionError, r"In the aggregation result=mine\(v\)"),
    ],
)
def test_a_faulty_aggregation_is_named(chunk, error, message):
    with pytest.raises(error, match=message):
        one([1, 2, 3, 4, 5, 6], Aggregation("mine", chunk, chunk), rows=6)


def test_maps_may_differ_in_their_types_or_know_none():
    grouping = Grouping.aggregating(["k"], {name: ("v", name) for name in ("sum", "list")}, 2)
    maps = [
        [pa.table({})],
        [pa.table({"k": pa.array([], pa.float64()), "v": pa.array([], pa.string())})],
        [pa.table({"k": [None], "v": [None]})],
        [pa.table({"k": ["a", None], "v": [1, 2]})],
        [pa.table({"k": ["a"], "v": [0.5]})],
    ]
    result = pa.concat_tables(tables[0] for tables in reducers(grouping, maps)).sort_by("k")
    assert result.to_pydict() == {"k": ["a", None], "sum": [1.5, 2], "list": [[1, 0.5], [None, 2]]}


def test_no_rows_and_no_columns_give_no_groups():
    [[table]] = reducers(Grouping.aggregating(["k"], {"n": ("v", "sum")}), [[pa.table({})]])
    assert table.to_pydict() == {"k": [], "n": []}


@pytest.mark.parametrize("distinct", [3, 3000, 100_000])
@pytest.mark.parametrize("kind", [pa.int64(), pa.string()], ids=str)
def test_the_combiner_does_linear_work_in_bounded_memory(monkeypatch, distinct, kind):
    monkeypatch.setattr(combiner, "WINDOW_BYTES", 30_000)
    monkeypatch.setattr(combiner, "RUN_BYTES", 120_000)
    merged = []

    def add(groups, sums):
        merged.append(len(sums))
        return groups.sum(sums)

    total = Aggregation("total", lambda groups, values: groups.sum(values), add)
    grouping = Grouping.aggregating(["k"], {"total": ("v", total)})
    rows = np.arange(100_000)
    table = pa.table({"k": pa.array(rows % distinct).cast(kind), "v": rows})
    with Attempt().active() as attempt:
        runs = list(grouping.combine(cut(table, 500)))
        result = pa.concat_tables(grouping.reduce(runs))
    assert max(run.nbytes for run in runs) < 200_000
    assert (len(runs) == 1) == (distinct < 100_000)
    assert sum(merged) < 5 * len(rows)
    assert pc.sum(result["total"]).as_py() == rows.sum()
    assert attempt.counters == {
        "MAP_OUTPUT_RECORDS": len(rows),
        "COMBINE_OUTPUT_RECORDS": distinct,
        "REDUCE_INPUT_GROUPS": distinct,
    }


@pytest.mark.parametrize("keys", [["k"], ["k", "f"], []])
def test_gathered_groups_are_whole_sorted_and_in_source_order(monkeypatch, keys):
    monkeypatch.setattr("etl.values.batches.BATCH_BYTES", 500)
    rows = np.arange(1000)
    k = pa.array(np.where(rows % 2, 7, rows % 60), mask=rows % 50 == 0)
    table = pa.table({"row": rows, "k": k, "f": np.array([0.0, -0.0, np.nan])[rows % 3]})
    seen = []
    for tables in reducers(Grouping.gathering(keys, 3), [[each] for each in cut(table, 70)]):
        part = pa.concat_tables(tables)
        assert part["row"] == part.sort_by([(key, "ascending") for key in [*keys, "row"]])["row"]
        for each in tables:
            seen += np.split(each["row"].to_numpy(), group_starts(each, keys)[1:])
    expected = {}
    for row in table.to_pylist():
        key = tuple(str(row[key]).lstrip("-") for key in keys)
        expected.setdefault(key, []).append(row["row"])
    assert sorted(group.tolist() for group in seen) == sorted(expected.values())


def test_text_past_the_limit_of_one_array_keeps_its_type(monkeypatch):
    monkeypatch.setattr(combiner, "_OFFSET_LIMIT", 0)
    table = pa.table({"k": ["b", "a long key", "b"], "v": ["x", "y", "z"]})
    result = aggregate(table, ["k"], rows=1, top=("v", "max"), all=("v", "list"))
    assert result.to_pydict() == {
        "k": ["a long key", "b"],
        "top": ["y", "z"],
        "all": [["y"], ["x", "z"]],
    }
    [[gathered]] = reducers(Grouping.gathering(["k"]), [[table]])
    assert gathered == table.sort_by("k")


def test_a_share_pickles_without_the_rest_of_its_table():
    table = pa.table({"k": np.arange(100_000)})
    assert len(pickle.dumps(Run(table.schema, table[:10]))) < 1000


@given(st.lists(st.tuples(st.sampled_from([None, "", "a"]), st.sampled_from(FLOATS)), min_size=1))
def test_merging_after_the_sort_gives_what_merging_before_it_does(rows):
    texts, floats = zip(*rows, strict=True)
    keys = {"k": pa.array(texts, pa.string()), "f": pa.array(floats, pa.float64())}
    table = pa.table({**keys, "v": range(len(rows))})
    measures = {name: ("v", name) for name in ("sum", "first", "list", "nunique")}
    grouping, maps = Grouping.aggregating(["k", "f"], measures), [[each] for each in cut(table, 2)]
    assert str(reducers(grouping, maps, keys_recur=False)[0][0].to_pylist()) == str(
        reducers(grouping, [[table]])[0][0].to_pylist()
    )


@pytest.mark.parametrize("kind", [pa.int64(), pa.string()], ids=str)
@pytest.mark.parametrize("measures", [["size"], ["sum", "last", "list", "nunique"]], ids=len)
@pytest.mark.parametrize("keys_recur", [False, True])
def test_keys_that_repeat_only_later_are_passed_on_and_still_merged(
    monkeypatch, kind, measures, keys_recur
):
    rows = np.arange(6000)
    k = pa.array(np.where(rows < 1000, rows, rows % 3), mask=rows % 50 == 0).cast(kind)
    table = pa.table({"k": k, "v": rows % 77})
    grouping = Grouping.aggregating(["k"], {name: ("v", name) for name in measures})
    expected = pa.concat_tables(grouping.reduce(grouping.combine([table])))
    monkeypatch.setattr(combiner, "TRIAL_ROWS", 200)
    monkeypatch.setattr(combiner, "WINDOW_BYTES", 8000)
    monkeypatch.setattr("etl.ops.aggregate.states.FEW_ROWS", 0)
    monkeypatch.setattr("etl.values.batches.BATCH_BYTES", 3000)
    runs = list(grouping.combine(cut(table, 100)))
    assert 1500 < sum(len(run.table) for run in runs) < 4000
    assert pa.concat_tables(grouping.reduce(runs, keys_recur=keys_recur)) == expected
