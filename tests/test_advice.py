"""What an error of a verb or a write advises is done, and leads to the right rows."""

import os
from decimal import Decimal

import dask
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import etl

LARGE = pa.array([Decimal(9 * 10**37)] * 2, pa.decimal128(38, 0))
INTERVAL = pa.array([(1, 2, 3)], pa.month_day_nano_interval())


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def data(**columns):
    pq.write_table(pa.table(columns), name := f"{len(os.listdir())}.parquet")
    return etl.read_parquet(name)


def rows(dataset):
    return [tuple(row.values()) for row in dataset.to_arrow().to_pylist()]


def advises(words):
    return pytest.raises(etl.EtlError, match=words)


def test_a_struct_is_grouped_by_its_parts():
    points = data(p=[{"x": 1}, {"x": 1}])
    with advises("Make columns of its parts first"):
        rows(points.groupby("p").agg(n=("p", "count")))
    parts = points.with_columns(x=pc.field("p", "x"))
    assert rows(parts.groupby("x").agg(n=("x", "count"))) == [(1, 2)]


def test_text_is_cast_before_it_is_summed():
    texts = data(k=[1, 1], v=["2", "3"])
    with advises("Cast it first, with with_columns"):
        rows(texts.groupby("k").agg(s=("v", "sum")))
    numbers = texts.with_columns(v=pc.field("v").cast(pa.int64()))
    assert rows(numbers.groupby("k").agg(s=("v", "sum"))) == [(1, 5)]


@pytest.mark.parametrize("wider", [pa.decimal256(50, 0), pa.float64()])
def test_a_sum_that_overflows_gets_a_wider_type(wider):
    large = data(k=[1, 1], v=LARGE)
    with advises("to a decimal with more digits or to float64"):
        rows(large.groupby("k").agg(s=("v", "sum")))
    [(_, total)] = rows(
        large.with_columns(v=pc.field("v").cast(wider)).groupby("k").agg(s=("v", "sum"))
    )
    assert float(total) == pytest.approx(1.8e38)


def test_a_product_of_too_many_digits_gets_a_wider_type():
    large, v = data(v=LARGE[:1]), pc.field("v")
    with advises("pa.decimal256"):
        rows(large.select(w=v * pc.scalar(Decimal(2))))
    wide = v.cast(pa.decimal256(38, 0))
    assert rows(large.select(w=wide * pc.scalar(Decimal(2)))) == [(18 * 10**37,)]


def test_a_result_is_named_apart_from_the_key():
    keys = data(k=[1, 1])
    with advises("Rename one"):
        rows(keys.groupby("k").agg(k=("k", "count")))
    assert rows(keys.groupby("k").agg(n=("k", "count"))) == [(1, 2)]


def test_an_expression_is_named_before_it_is_a_key():
    keys, doubled = data(k=[1, 1]), pc.field("k") * 2
    with advises("Give an expression a name first"):
        keys.groupby(doubled)
    assert rows(keys.with_columns(d=doubled).groupby("d").agg(n=("k", "count"))) == [(2, 2)]


def test_the_columns_of_a_concat_are_made_the_same():
    narrow, wide = data(a=[1]), data(a=[2], b=[3])
    with advises("Add it with with_columns, or leave it out with select"):
        rows(etl.concat([narrow, wide]))
    assert rows(etl.concat([narrow.with_columns(b=pc.scalar(0)), wide])) == [(1, 0), (2, 3)]
    assert rows(etl.concat([narrow, wide.select("a")])) == [(1,), (2,)]


def test_a_function_that_gives_two_types_gets_a_schema():
    def mixed(row):
        yield {"v": row["a"]}
        yield {"v": "x"}

    with advises("pass schema= to flat_map"):
        rows(data(a=[1]).flat_map(mixed))
    assert rows(data(a=[1]).flat_map(mixed, schema={"v": pa.string()})) == [("1",), ("x",)]


@pytest.mark.parametrize("shape", [pa.table, pd.DataFrame, dict])
def test_a_function_returns_a_table(shape):
    with advises("Return an Arrow table, a pandas DataFrame or a dict of columns"):
        rows(data(a=[1]).map_batches(lambda _: 5))
    assert rows(data(a=[1]).map_batches(lambda _: shape({"v": [5]}))) == [(5,)]


def test_a_column_that_parquet_cannot_hold_is_left_out():
    spans = data(a=[1]).map_batches(lambda _: {"a": [1], "span": INTERVAL})
    with advises("Convert the column or leave it out"):
        spans.write_parquet("out")
    spans.select("a").write_parquet("out")
    assert rows(etl.read_parquet("out")) == [(1,)]


def test_a_hidden_partition_column_is_renamed():
    hidden = data(a=[1], _k=["x"])
    with advises("Rename the column"):
        hidden.write_parquet("out", partition_by="_k")
    hidden.select("a", k=pc.field("_k")).write_parquet("out", partition_by="k")
    assert rows(etl.read_parquet("out")) == [(1, "x")]


def test_an_append_is_written_as_before():
    data(a=[1], b=[2]).write_csv("out", delimiter=";")
    with advises("Write it as before"):
        data(a=[3], b=[4]).write_csv("out", mode="append")
    data(a=[3], b=[4]).write_csv("out", mode="append", delimiter=";")
    assert rows(etl.read_csv("out")) == [(1, 2), (3, 4)]


def test_an_append_to_a_file_goes_to_another_path():
    data(a=[1]).write_csv("out.csv", single_file=True)
    with advises("Write to another path"):
        data(a=[2]).write_csv("out.csv", mode="append")
    data(a=[2]).write_csv("out", mode="append")
    assert rows(etl.read_csv(["out.csv", "out"])) == [(1,), (2,)]


def test_files_whose_names_differ_in_case_are_read_apart():
    os.mkdir("in")
    pq.write_table(pa.table({"ab": [1]}), "in/1.parquet")
    pq.write_table(pa.table({"Ab": [2], "aB": [3]}), "in/2.parquet")
    with advises("Read this file apart from the others"):
        rows(etl.read_parquet("in"))
    assert rows(etl.read_parquet("in/2.parquet")) == [(2, 3)]


def test_a_changed_file_is_read_by_running_again():
    def grow(batch):
        if os.path.getsize("in.txt") < 9:
            with open("in.txt", "a") as file:
                file.write("ccc\n")
        return batch

    with open("in.txt", "w") as file:
        file.write("aaa\nbbb\n")
    lines = etl.read_text("in.txt", split_size=4).map_batches(grow)
    with dask.config.set(scheduler="sync"):
        with advises("Run the job again"):
            lines.write_text("out")
        assert lines.write_text("out").rows == 3


def test_a_dataframe_gets_distinct_names():
    def named(*names):
        return data(a=[1]).map_pandas(lambda _: pd.DataFrame([[1, 2]], columns=names))

    with advises("Rename one"):
        rows(named("a", "a"))
    assert rows(named("a", "b")) == [(1, 2)]


def test_a_parquet_file_is_written_again_with_distinct_names():
    pq.write_table(pa.table([[1], [2]], ["a", "a"]), "in.parquet")
    with advises("Write it again with distinct names"):
        rows(etl.read_parquet("in.parquet"))
    assert rows(data(a=[1], b=[2])) == [(1, 2)]


def test_a_merge_gets_a_separator_that_it_can_read_back():
    with advises("Use ASCII separators"):
        data(k=[1], v=["a"]).write_text("out", mode="merge", key="k", delimiter="§")
    for value in "ab":
        data(k=[1], v=[value]).write_text("out", mode="merge", key="k", delimiter="|")
    assert rows(etl.read_text("out")) == [("1|b",)]


def test_a_merge_into_sqoops_text_gets_the_null_marker_that_wrote_it():
    def merge(marker):
        style = etl.SqoopText(null_non_string=marker)
        data(k=[2], v=[5]).write_text("out", mode="merge", key="k", style=style)

    os.mkdir("out")
    with open("out/part-m-00000", "w") as file:
        file.write("1,NULL\n2,4\n")
    with advises("null markers that it was written with"):
        merge("null")
    merge("NULL")
    assert sorted(rows(etl.read_text("out"))) == [("1,NULL",), ("2,5",)]
