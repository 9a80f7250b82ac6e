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
