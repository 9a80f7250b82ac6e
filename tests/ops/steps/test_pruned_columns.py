"""Leaving columns behind, and joining small batches, changes no result."""

import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import etl
from etl.values.batches import refilled

TABLE = pa.table({"a": [1, 2, 3], "b": [4, 5, 6], "c": pa.array(list("xyx"), pa.string_view())})


@pytest.fixture
def path(tmp_path):
    pq.write_table(TABLE, tmp_path / "in.parquet")
    return tmp_path / "in.parquet"


def test_a_replaced_column_keeps_its_place(path):
    rows = etl.read_parquet(path, schema=TABLE.schema)
    for each in (rows, rows.filter("a > 1")):
        assert each.with_columns(a="b + 1").to_arrow().column_names == ["a", "b", "c"]


def test_a_filter_may_use_a_column_that_nothing_else_does(path):
    kept = etl.read_parquet(path).filter("c = 'x'")
    assert kept.count() == 2
    assert kept.select("b").to_arrow().to_pydict() == {"b": [4, 6]}
    assert kept.filter("a > 1").select("c").to_arrow().to_pydict() == {"c": ["x"]}


def test_a_filter_that_rules_out_no_row_group_does_not_import_pandas(path):
    code = f"import etl, sys; assert etl.read_parquet({str(path)!r}).filter('a > 2').count() == 1"
    subprocess.run(
        [sys.executable, "-c", f"{code}; assert 'pandas' not in sys.modules"], check=True
    )


def test_small_batches_are_joined_in_order_and_the_first_ones_do_not_wait():
    rows = pa.table({"n": range(100)})
    joined = list(refilled((rows[n : n + 1] for n in range(100)), 16 * 512))
    assert list(map(len, joined)) == [1, 2, 4, 8, 16, 16, 16, 16, 16, 5]
    assert pa.concat_tables(joined) == rows
