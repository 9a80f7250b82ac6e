import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from etl.aggregate import keys, sorting


def check(column):
    groups, [distinct] = keys.factorize([column])
    assert distinct.take(groups.ids) == column
    assert len(distinct) == groups.length == len(column.unique())


@pytest.mark.parametrize("hash_bits", [0, 2, 64])
@given(
    values=st.lists(
        st.none() | st.text("a\0", max_size=2) | st.text("a\0", min_size=13, max_size=17)
    ),
    numbers=st.lists(st.none() | st.integers(-3, 3) | st.integers(-(2**63), 2**63 - 1)),
)
def test_grouping_by_sorting_survives_colliding_hashes(hash_bits, values, numbers):
    full = sorting._hash
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(keys, "_is_varied", lambda key: True)
        patch.setattr(sorting, "_hash", lambda words: full(words) & 2**64 - 2 ** (64 - hash_bits))
        check(pa.array(["cut off", *values * 3])[1:])
        check(pa.array(numbers * 3, pa.int64()))
        check(pa.array(numbers * 3, pa.decimal128(38, 10)))


@pytest.mark.parametrize("kind", [pa.int32(), pa.int64(), pa.float64(), pa.large_string()], ids=str)
def test_many_distinct_keys(kind):
    numbers = np.random.default_rng(0).integers(0, 30_000, 100_000) * 1001
    check(pa.array(numbers, mask=numbers % 97 == 0).cast(kind))
