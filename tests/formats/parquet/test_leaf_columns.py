"""`LeafColumns` uses a private reader of Arrow's. This test fails when that changes."""

import pyarrow.parquet as pq

from etl.formats.parquet.leaf_columns import LeafColumns
from tests.formats.parquet.files import save


def test_leaves_are_read_by_position_in_batches_of_changing_size(tmp_path):
    columns = {"a": [{"b": -n, "c": n} for n in range(10)], "a.b": list(range(10, 20))}
    leaves = LeafColumns(pq.ParquetFile(save(tmp_path / "f", columns)), 0, [1, 2])
    assert leaves.read(1).to_pylist() == [{"a": {"c": 0}, "a.b": 10}]
    assert leaves.read(3)["a.b"].to_pylist() == [11, 12, 13]
    assert leaves.read(100)["a.b"].to_pylist() == list(range(14, 20))
    assert leaves.read(1) is None
