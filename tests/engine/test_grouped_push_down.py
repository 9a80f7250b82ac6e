"""A filter after a groupby spares the source some rows, where that cannot change the result."""

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import etl

KEY, VALUE = pc.field("k"), pc.field("v")


@pytest.fixture
def sums(tmp_path):
    """Group a file that has a row group for each row."""

    def grouped(keys):
        table = pa.table({"k": keys, "v": [1, 2, 3, 4]})
        pq.write_table(table, tmp_path / "in.parquet", row_group_size=1)
        return etl.read_parquet(tmp_path / "in.parquet").groupby("k").agg(v=("v", "sum"))

    return grouped


@pytest.fixture
def outcome(tmp_path):
    def read_and_kept(dataset):
        result = dataset.write_parquet(tmp_path / "out")
        return result.counters["MAP_INPUT_RECORDS"], pq.read_table(tmp_path / "out").to_pylist()

    return read_and_kept


def test_a_condition_on_a_key_reaches_the_source(sums, outcome):
    assert outcome(sums([7, 8, 7, 9]).filter(KEY == 7)) == (2, [{"k": 7, "v": 4}])


def test_a_condition_on_a_result_does_not_although_an_input_has_its_name(sums, outcome):
    assert outcome(sums([7, 8, 7, 9]).filter(VALUE == 4).filter(KEY < 9)) == (3, [{"k": 7, "v": 4}])


def test_a_condition_on_a_key_and_a_result_does_not(sums, outcome):
    either = (KEY == 8) | (VALUE > 3)
    assert outcome(sums([7, 8, 7, 8]).filter(either)) == (4, [{"k": 7, "v": 4}, {"k": 8, "v": 6}])


def test_a_condition_on_floats_does_not_since_it_may_tell_the_zeros_apart(sums, outcome):
    positive = pc.atan2(KEY, -1.0) > 0
    kept = sums([0.0, -0.0, -1.0, -1.0]).filter(positive).filter(KEY == 0)
    assert outcome(kept) == (4, [{"k": 0.0, "v": 3}])
