"""Packed keys sort as the keys do."""

import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from etl.ops.sort.order import Keys

KINDS = [
    (pa.int8(), [-128, -1, 127]),
    (pa.int64(), [-(2**63), -(2**63) + 1, 0, 1, 2**63 - 1]),
    (pa.int64(), [0, 1, 2**29 - 1, 2**29]),
    (pa.uint64(), [0, 2**58, 2**58 + 1, 2**64 - 2, 2**64 - 1]),
    (pa.large_binary(), [b"", b"a"]),
]


@settings(max_examples=150)
@given(
    st.lists(st.tuples(st.sampled_from(KINDS), st.booleans()), min_size=1, max_size=4), st.data()
)
def test_the_order_is_that_of_a_plain_stable_sort(columns, data):
    row = st.tuples(*(st.sampled_from([*values, None]) for (_, values), _ in columns))
    rows = data.draw(st.lists(row, max_size=20))
    arrays = [pa.array([r[i] for r in rows], kind) for i, ((kind, _), _) in enumerate(columns)]
    keys = Keys(tuple(arrays), tuple(down for _, down in columns))
    assert keys.order().tolist() == keys._compared().tolist()
