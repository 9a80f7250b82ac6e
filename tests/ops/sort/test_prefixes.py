"""The order by prefixes is Arrow's stable one."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from etl.ops.sort import prefixes
from etl.ops.sort.order import Keys

PIECES = [b"\0", b"\1", b"a", b"\xfe", b"\xff", b"\0" * 7, b"a shared start"]
KINDS = [
    (pa.large_binary(), st.lists(st.sampled_from(PIECES), max_size=4).map(b"".join)),
    (pa.string(), st.text("aé", max_size=2)),
    (pa.int64(), st.sampled_from([-(2**63), -1, 0, 1, 255, 256, 2**63 - 2, 2**63 - 1])),
    (pa.uint8(), st.integers(0, 1)),
]


@pytest.mark.parametrize("checked", [True, False])
@settings(max_examples=80)
@given(
    st.lists(st.tuples(st.sampled_from(KINDS), st.booleans()), min_size=1, max_size=3), st.data()
)
def test_the_order_is_that_of_arrow(request, checked, columns, data):
    if checked:
        request.getfixturevalue("checked_kernels")
    row = st.tuples(*(values | st.none() for (_, values), _ in columns))
    rows = data.draw(st.lists(row, min_size=1, max_size=40))
    arrays = [pa.array([r[i] for r in rows], kind)[1:] for i, ((kind, _), _) in enumerate(columns)]
    keys = Keys(tuple(arrays), tuple(down for _, down in columns))
    found = prefixes.order_by_prefixes(keys.columns, keys.descending)
    assert found.tolist() == keys._compared().tolist()


def test_ties_that_are_too_many_for_a_word_take_turns(monkeypatch):
    random = np.random.default_rng(0)
    columns = [pa.array(random.integers(0, 40, 1000).astype(str)) for _ in range(2)]
    keys = Keys(tuple(columns), (False, True))
    monkeypatch.setattr(prefixes, "_LEAST_KEY_BITS", 54)
    assert prefixes.order_by_prefixes(columns, keys.descending).tolist() == list(keys._compared())


def test_bytes_that_a_null_hides_do_not_count():
    text = pa.array(["c", "b", "a", "d"])
    hidden = pa.Array.from_buffers(text.type, 4, [pa.py_buffer(b"\x08"), *text.buffers()[1:]])
    assert prefixes.order_by_prefixes([hidden], [False]).tolist() == [3, 0, 1, 2]
