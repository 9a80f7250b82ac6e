import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from etl.ops.aggregate import distinct
from tests.ops.aggregate.support import aggregate

# Ranges that leave room for the group in 32 bits, in 64, and in neither.
NUMBERS = st.sampled_from([None, -1, 0, 1, 2**29, 2**31, 2**61, -(2**63), 2**63 - 1])


@pytest.mark.parametrize("kind", [pa.int64(), pa.timestamp("ns"), pa.binary(8)], ids=str)
@given(rows=st.lists(st.tuples(st.integers(0, 4), NUMBERS), min_size=1, max_size=20))
def test_values_are_counted_once_in_each_group(kind, rows):
    keys, values = zip(*rows, strict=True)
    table = {"k": keys, "v": pa.array(values, pa.int64()).view(kind)}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(distinct, "BLOCK_VALUES", 3)
        counts = aggregate(table, ["k"], rows=7, n=("v", "nunique"))["n"].to_pylist()
    assert counts == [len({v for k, v in rows if k == key} - {None}) for key in sorted(set(keys))]
