"""The index pairs rows as two nested loops do, whichever way it numbers the keys."""

import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from etl.ops.join.index import KeyIndex

KINDS = [
    (pa.int8(), [-128, 0, 1, 127]),
    (pa.int64(), [-2, -1, 0, 1, 2]),
    (pa.int64(), [-(2**63), -1, 2**63 - 2, 2**63 - 1]),
    (pa.string(), ["", "a", "a key of more than eleven bytes"]),
    (pa.binary(16), [bytes(16), b"x" * 16]),
]


@settings(max_examples=150)
@given(st.lists(st.sampled_from(KINDS), min_size=1, max_size=3), st.integers(1, 9), st.data())
def test_every_pair_of_equal_keys_comes_once_and_in_order(kinds, most, data):
    row = st.tuples(*(st.sampled_from([*values, None]) for _, values in kinds))
    held, streamed = (data.draw(st.lists(row, max_size=12)) for _ in range(2))

    def columns(rows):
        return [pa.array([each[i] for each in rows], kind) for i, (kind, _) in enumerate(kinds)]

    index = KeyIndex(columns(held))
    numbers = index.find(columns(streamed))
    found = [np.stack(each, 1).tolist() for each in index.pairs(numbers, numbers < 0, most)]
    assert all(len(each) <= most for each in found)
    assert [pair for each in found for pair in each] == [
        [i, j]
        for i, key in enumerate(streamed)
        for j in [j for j, other in enumerate(held) if key == other and None not in key] or [-1]
    ]
