import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from etl.ops.aggregate import Groups


@pytest.mark.usefixtures("either_kernels")
@given(st.lists(st.tuples(st.integers(0, 2), st.none() | st.text("\0aé", max_size=3))))
def test_texts_are_compared_by_their_bytes(rows):
    groups = Groups(np.array([group for group, _ in rows], np.int64), 3)
    values = pa.array(["cut off", *(text for _, text in rows)])[1:]
    own = [[text for each, text in rows if each == n and text is not None] for n in range(3)]
    assert groups.min(values).to_pylist() == [min(each, default=None) for each in own]
    assert groups.max(values).to_pylist() == [max(each, default=None) for each in own]


def test_values_that_do_not_match_the_groups_are_refused():
    with pytest.raises(ValueError, match="one of the groups"):
        Groups(np.array([0, 0]), 1).min(pa.array(["a"]))
