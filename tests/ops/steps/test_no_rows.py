"""A function that gives no rows, and so may never show its columns, still has an output."""

import pyarrow.compute as pc
import pytest

import etl
from tests.support import Numbers

NUMBERS = etl.read(Numbers())
NOTHING = NUMBERS.filter(pc.field("n") < 0)


def tagged(row):
    return {"n": row["n"], "odd": row["n"] % 2}


@pytest.mark.parametrize("format", ["parquet", "csv"])
@pytest.mark.parametrize("options", [{}, {"parts": 1}])
@pytest.mark.parametrize(
    "empty",
    [
        NOTHING.groupby("n").map_groups(lambda group: tagged(group.to_pylist()[0])),
        NUMBERS.groupby("n").map_groups(lambda group: None),
        NOTHING.flat_map(tagged, {"n": "int64"}),
    ],
)
def test_a_partitioned_output_is_empty_and_takes_rows_later(empty, options, format, tmp_path):
    options = {"partition_by": "odd", **options}
    assert getattr(empty, f"write_{format}")(tmp_path / "out", **options).rows == 0
    assert getattr(etl, f"read_{format}")(tmp_path / "out").count() == 0
    getattr(NUMBERS.flat_map(tagged), f"write_{format}")(tmp_path / "out", mode="append", **options)
    assert getattr(etl, f"read_{format}")(tmp_path / "out").count() == 30


def test_a_misspelled_partition_column_is_named_once_there_are_rows(tmp_path):
    with pytest.raises(etl.UsageError, match='no column "od"'):
        NUMBERS.flat_map(tagged).write_parquet(tmp_path / "out", partition_by="od")


def test_steps_pass_over_rows_that_never_came(tmp_path):
    (tmp_path / "empty.jsonl").touch()
    for empty in (NUMBERS.flat_map(lambda row: None), etl.read_jsonl(tmp_path / "empty.jsonl")):
        steps = empty.filter("n > 1").with_columns(m="n + 1").rename({"m": "k"}).cast({"k": "int"})
        assert steps.select("k").sort("k").to_arrow().num_rows == 0


def test_a_column_without_values_is_named_as_text_with_the_way_out(tmp_path):
    (path := tmp_path / "header.csv").write_text("id,qty\n")
    with pytest.raises(etl.UsageError, match=r'(?s)"qty" is string.*pass schema='):
        etl.read_csv(path).filter("qty > 1").count()
    assert etl.read_csv(path, schema={"qty": "int64"}).filter("qty > 1").count() == 0
