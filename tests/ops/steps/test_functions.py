"""Users' functions: what they may return, and the one schema that comes of it."""

import traceback
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import etl
from tests.support import Numbers, Tables, from_table

NUMBERS = etl.read(Numbers())


def test_map_pandas_rounds_nothing():
    table = pa.table(
        {
            "big": [1, None, 9007199254740993],
            "exact": pa.array([Decimal("1.123456789012345678"), None, 0], pa.decimal128(38, 18)),
            "float": [float("inf"), None, -0.0],
            "text": ["", None, "null"],
        }
    )
    assert from_table(table).map_pandas(lambda frame: frame).to_arrow() == table


def test_map_pandas_keeps_nan_and_null_apart():
    table = pa.table({"x": [float("nan"), None]})
    assert from_table(table).map_pandas(lambda f: f).to_arrow()["x"].null_count == 1


def test_a_named_index_is_kept():
    rows = from_table(pa.table({"k": ["a", "a"], "n": [1, 2]}))
    summed = rows.map_pandas(lambda frame: frame.groupby("k").sum())
    assert summed.to_arrow().to_pylist() == [{"k": "a", "n": 3}]


@pytest.mark.parametrize(
    "function",
    [
        lambda table: table.to_batches()[0],
        lambda table: {"n": table["n"].to_pylist()},
        lambda table: pd.DataFrame({"n": table["n"].to_pylist()}),
        lambda table: (table.slice(i, 1) for i in range(len(table))),
    ],
)
def test_map_batches_takes_any_table_like_result(function):
    assert NUMBERS.map_batches(function).to_arrow() == NUMBERS.to_arrow()


def test_a_function_sees_each_row_once_and_no_sample(tmp_path):
    seen = []
    NUMBERS.flat_map(lambda row: seen.append(row["n"]) or row).write_parquet(tmp_path / "out")
    assert sorted(seen) == list(range(30))


VALUES = st.one_of(st.none(), st.integers(-9, 9), st.sampled_from([0.5, 2.25]))
ROWS = st.lists(st.lists(st.dictionaries(st.sampled_from("abc"), VALUES, min_size=1), max_size=2))


@given(rows=ROWS.filter(any), data=st.data())
def test_the_inferred_schema_does_not_depend_on_the_batches(tmp_path_factory, rows, data):
    index = pa.table({"i": range(len(rows))})
    cuts = data.draw(st.lists(st.integers(0, len(rows)), max_size=5).map(sorted))
    batches = [index.slice(a, b - a) for a, b in zip([0, *cuts], [*cuts, len(rows)], strict=True)]
    cut = etl.read(Tables([batches[i : i + 2] for i in range(0, len(batches), 2)]))
    flat = [row for some in rows for row in some]
    expected = pa.Table.from_struct_array(pa.array(flat))

    result = cut.flat_map(lambda row: rows[row["i"]]).write_parquet(
        tmp_path_factory.mktemp("inferred") / "out"
    )
    assert pa.concat_tables(pq.read_table(file) for file in result.files) == expected


def late(row):
    return {"n": row["n"], "word": "late" if row["n"] >= 27 else None}


def test_later_steps_wait_for_the_type_of_a_column_that_starts_all_null():
    upper = NUMBERS.flat_map(late).with_columns(word=pc.utf8_upper(pc.field("word")))
    expected = [None] * 27 + ["LATE"] * 3
    assert upper.to_arrow()["word"].to_pylist() == expected
    assert upper.head(2).schema == upper.schema == pa.schema({"n": "int64", "word": "string"})
    assert [w for p in upper.to_delayed() for w in p.compute()["word"].to_pylist()] == expected
    grouped = upper.groupby("word").agg(n=("n", "size")).to_arrow()
    assert dict(zip(*grouped.to_pydict().values(), strict=True)) == {"LATE": 3, None: 27}


def test_splits_without_output_break_nothing(tmp_path):
    rows = NUMBERS.flat_map(lambda row: [row] * (row["n"] == 15)).filter(pc.field("n") > 0)
    result = rows.write_csv(tmp_path / "out")
    assert [file.read_text() for file in sorted((tmp_path / "out").glob("part*"))] == [
        "n\n",
        "n\n15\n",
        "n\n",
    ]
    assert result.rows == 1
    assert rows.head(1).to_pylist() == [{"n": 15}]
    assert rows.groupby().agg(total=("n", "sum")).to_arrow().to_pylist() == [{"total": 15}]


def test_an_empty_input_still_has_the_functions_columns():
    empty = NUMBERS.filter(pc.field("n") < 0).map_pandas(lambda frame: frame.assign(m=frame.n * 2))
    assert empty.to_arrow().schema == empty.schema == pa.schema({"n": "int64", "m": "int64"})


def test_a_function_that_never_gives_a_row_writes_an_empty_output(tmp_path):
    assert NUMBERS.flat_map(lambda row: []).write_text(tmp_path / "out").rows == 0


def test_a_given_schema_fixes_all_columns_or_some():
    whole = pa.schema({"word": pa.string(), "n": pa.int8()})
    assert NUMBERS.flat_map(late, schema=whole).to_arrow().schema == whole
    some = NUMBERS.flat_map(late, schema={"n": pa.int8()}).to_arrow()
    assert some.schema == pa.schema({"n": pa.int8(), "word": pa.string()})


def test_decimals_of_any_length_keep_their_digits():
    rows = NUMBERS.flat_map(lambda row: {"x": Decimal(row["n"]) ** 5 / 2 ** (row["n"] // 5)})
    assert rows.to_arrow()["x"].to_pylist() == [Decimal(n) ** 5 / 2 ** (n // 5) for n in range(30)]


@pytest.mark.parametrize(
    ("first", "later", "schema"),
    [
        (1, "one", None),
        (2**53 + 1, 0.5, None),
        (Decimal("0.1"), 0.5, None),
        (1, 2**64, None),
        (1, 1.5, {"x": pa.int64()}),
        (2**60, 1.5, {"x": pa.int64()}),
        (1, 300, {"x": pa.int8()}),
    ],
)
@pytest.mark.parametrize("turn", [3, 5, 10])  # within a batch, within a split, between splits
def test_values_that_share_no_exact_type_are_an_error(first, later, schema, turn):
    rows = NUMBERS.flat_map(lambda row: {"x": first if row["n"] < turn else later}, schema)
    with pytest.raises(etl.EtlError, match=r'(?s)Column "x".*schema= to flat_map'):
        rows.to_arrow()


def test_a_lazy_partition_refuses_what_its_schema_cannot_hold():
    parts = NUMBERS.flat_map(lambda row: {"x": 1 if row["n"] < 20 else 1.5}).to_delayed()
    with pytest.raises(etl.EtlError, match="pass schema="):
        parts[2].compute()


@pytest.mark.parametrize("on", ["threads", "client"])
def test_an_exception_has_its_own_traceback_and_the_split(request, tmp_path, on):
    def fussy(row):
        return {"n": int(row["line"])}

    if on == "client":
        request.getfixturevalue("client")
    (tmp_path / "in.txt").write_text("10\n20\n30\nxx\n")
    with pytest.raises(ValueError, match="invalid literal") as raised:
        etl.read_text(tmp_path / "in.txt", split_size=6).flat_map(fussy).count()
    text = "".join(traceback.format_exception(raised.value))
    assert "in fussy" in text
    assert "in.txt, bytes 6 to 12" in text


def test_a_bug_after_an_all_null_column_is_still_raised():
    with pytest.raises(ZeroDivisionError):
        NUMBERS.flat_map(lambda row: {"x": None}).map_batches(lambda table: 1 / 0).count()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (NUMBERS.map_batches(lambda table: None), "returned NoneType"),
        (NUMBERS.flat_map(lambda row: [("a", 1)]), "gave a tuple"),
        (NUMBERS.map_batches(lambda t: t.append_column("n", t["n"])), 'two columns called "n"'),
        (NUMBERS.map_batches(lambda t: t, pa.schema({"m": "int64"})), '"n" is not one of m'),
        (NUMBERS.flat_map(lambda row: row).select("m"), 'no column "m"'),
    ],
)
def test_a_wrong_result_is_named(rows, message):
    with pytest.raises(etl.EtlError, match=message):
        rows.count()


def test_counters_work_from_every_kind_of_function(tmp_path, client):
    def noting(name):
        return lambda value: etl.counter(name) or value

    rows = NUMBERS.map_batches(noting("arrow")).map_pandas(noting("pandas")).flat_map(noting("row"))
    result = rows.groupby("n").map_groups(noting("group")).write_text(tmp_path / "out")
    names = ("arrow", "pandas", "row", "group")
    assert [result.counters[name] for name in names] == [6, 6, 30, 30]


def test_a_mapper_may_yield_the_same_dict_again():
    def twice(row):
        for row["copy"] in range(2):
            yield row

    rows = from_table(pa.table({"n": [1]})).flat_map(twice)
    assert rows.to_arrow()["copy"].to_pylist() == [0, 1]


@pytest.mark.parametrize("first", [date(2024, 1, 1), datetime(2024, 1, 1, tzinfo=UTC)])
def test_times_of_two_kinds_are_not_cut_to_fit(first):
    rows = [{"at": first}, {"at": datetime(2024, 1, 1, 5)}]
    with pytest.raises(etl.UsageError, match=r'"at" .* in some rows'):
        from_table(pa.table({"n": [1]})).flat_map(lambda row: rows).to_arrow()


@pytest.mark.parametrize("kind", [pa.timestamp("ns"), pa.timestamp("ns", "UTC"), pa.duration("ns")])
def test_flat_map_keeps_nanoseconds(kind):
    table = pa.table({"at": pa.array([1001, None, 2000], kind)})
    assert from_table(table).flat_map(lambda row: row).to_arrow() == table


def test_a_series_is_named_as_the_fault():
    with pytest.raises(etl.UsageError, match="returned Series"):
        NUMBERS.map_pandas(lambda frame: frame.n).to_arrow()


@pytest.mark.parametrize(
    ("fits", "changes", "type_"),
    [
        (1, 2, pa.bool_()),
        (datetime(2024, 1, 1), datetime(2024, 1, 1, 12), pa.date32()),
        (1.1, 1.005, pa.decimal128(5, 2)),
    ],
)
def test_a_given_schema_never_changes_a_value(fits, changes, type_):
    def typed(value):
        rows = etl.read(Numbers(1)).map_batches(lambda _: {"v": [value]}, pa.schema({"v": type_}))
        return rows.to_arrow()["v"]

    assert typed(fits).type == type_
    with pytest.raises(etl.EtlError, match='"v" does not fit'):
        typed(changes)


@pytest.mark.parametrize(
    "values",
    [
        [1.5, True],
        [1, None, 1.5, False],
        [1, np.True_],
        [[1.5], None, [True]],
        [{"a": [1.5]}, None, {}, {"a": [True]}],
        [date(2024, 1, 1), 1],
        [datetime(2024, 1, 1), 1],
    ],
    ids=str,
)
def test_a_value_never_takes_the_type_of_those_before_it(values):
    one = from_table(pa.table({"n": [1]}))
    for rows in (
        one.flat_map(lambda _: [{"v": value} for value in values]),
        one.map_batches(lambda _: {"v": values}),
        one.map_batches(lambda _: {"v": iter(values)}),
        one.map_pandas(lambda _: pd.DataFrame({"v": pd.Series(values, dtype=object)})),
    ):
        with pytest.raises(etl.UsageError, match=r"[Cc]olumn \"?v"):
            rows.to_arrow()


def test_booleans_become_floats_where_the_schema_says_so():
    one = from_table(pa.table({"n": [1]}))
    rows = one.map_batches(lambda _: {"v": [1.5, True]}, {"v": pa.float64()})
    assert rows.to_arrow()["v"].to_pylist() == [1.5, 1.0]
