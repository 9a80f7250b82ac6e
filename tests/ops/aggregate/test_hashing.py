import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from etl.ops.aggregate.hashing import buckets, estimate, sketch


def spread(*columns, count=1000):
    return buckets([pa.chunked_array([column]) for column in columns], count).tolist()


def hadoop_partition(value, count):
    code = 1
    for byte in value:
        code = 31 * code + (byte - 256 if byte > 127 else byte) & 0xFFFFFFFF
    return (code & 0x7FFFFFFF) % count


@pytest.mark.usefixtures("either_kernels")
@given(st.lists(st.binary(max_size=40), min_size=1), st.integers(1, 500))
def test_one_text_key_follows_hadoops_rule(values, count):
    expected = [hadoop_partition(value, count) for value in values]
    assert spread(pa.array([b"cut off", *values])[1:], count=count) == expected


def test_the_hash_of_a_long_value_wraps_as_javas():
    values = [b"", b"\xff" * 70_000, b"", *(b"word%d" % n for n in range(20_000)), b""]
    assert spread(pa.array(values)) == [hadoop_partition(value, 1000) for value in values]


@pytest.mark.parametrize(
    ("values", "kinds"),
    [
        ([0, 5, 100], [pa.int8(), pa.int64(), pa.uint64(), pa.float32(), pa.float64()]),
        (["", "é"], [pa.string(), pa.large_string(), pa.dictionary(pa.int8(), pa.string())]),
        ([-1, 7, 2**40], [pa.decimal128(25, 2), pa.decimal256(60, 30), pa.int64(), pa.float64()]),
        (np.array([0, 9], "M8[s]").tolist(), [pa.timestamp("s"), pa.timestamp("ns")]),
        ([None], [pa.null(), pa.string(), pa.int64()]),
    ],
)
@pytest.mark.parametrize("width", [1, 2])
def test_a_value_goes_to_one_place_whatever_its_type_and_company(values, kinds, width):
    expected = spread(*[pa.array(values, kinds[0])] * width) + spread(*[pa.nulls(1)] * width)
    for kind in kinds:
        assert spread(*[pa.array([*values, None], kind)] * width) == expected


def test_both_zeros_and_every_nan_go_together():
    a, b, c, d = spread(pa.array([0.0, -0.0, np.nan, -np.nan]))
    assert (a, c) == (b, d)


@pytest.mark.parametrize(
    "columns",
    [
        [np.arange(16_000) * 1024],
        [np.arange(16_000) + 2**62],
        [np.arange(16_000)] * 2,
        [np.arange(16_000).astype("M8[s]")],
    ],
)
def test_keys_with_a_pattern_spread_evenly(columns):
    assert np.bincount(spread(*map(pa.array, columns), count=16)).max() < 1150


@pytest.mark.parametrize("distinct", [5, 50_000])
@pytest.mark.parametrize("kind", [pa.int64(), pa.string()], ids=str)
def test_sketches_count_the_keys_of_overlapping_runs(distinct, kind):
    keys = pa.chunked_array([np.arange(distinct)]).cast(kind)
    runs = [keys[: distinct // 2], keys[distinct // 4 :], keys[distinct // 2 :]]
    assert estimate([sketch([run]) for run in runs]) == pytest.approx(distinct, rel=0.15)
