import pickle

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given
from hypothesis import strategies as st

from etl.ops.aggregate.numbering import Numbering

pytestmark = pytest.mark.usefixtures("either_kernels")


def check(batches, others, numbering=None):
    """Hold a numbering to Arrow's, which also goes by first appearance."""
    numbering = Numbering(others.type) if numbering is None else numbering
    numbers = np.concatenate([numbering.numbers(batch) for batch in batches])
    rows = pa.concat_arrays(batches)
    numbering.values.validate(full=True)
    assert numbering.values == rows.unique()
    assert numbering.values.take(numbers) == rows
    expected = pc.index_in(others, rows.unique()).fill_null(-1).to_pylist()
    assert pickle.loads(pickle.dumps(numbering)).find(others).tolist() == expected
    assert len(numbering) == len(rows.unique())


# Around the lengths at which the kernel changes its way, and alike but for one byte or a zero.
TEXTS = st.builds(
    lambda length, end: "a" * length + end,
    st.sampled_from([0, 6, 7, 9, 10, 11, 15, 23, 31]),
    st.text("ab\0", max_size=2),
)
VALUES = {
    pa.string(): TEXTS,
    pa.int8(): st.integers(-2, 2),
    pa.int64(): st.integers(-2, 2) | st.integers(-(2**63), 2**63 - 1),
    pa.decimal128(38, 0): st.integers(-2, 2).map(lambda n: n << 64) | st.integers(-2, 2),
    pa.binary(11): st.sampled_from([bytes(11), bytes(10) + b"a", b"a" + bytes(10)]),
    pa.bool_(): st.booleans(),
    pa.null(): st.none(),
}


@given(data=st.data(), kind=st.sampled_from(list(VALUES)))
def test_values_that_nearly_match_stay_apart(data, kind):
    lists = st.lists(st.none() | VALUES[kind])
    first, second, others = (pa.array([None, *data.draw(lists)], kind)[1:] for _ in range(3))
    check([first, second, first], others)


@pytest.mark.parametrize("kind", [pa.int32(), pa.float64(), pa.string()], ids=str)
def test_the_table_grows_within_a_batch_and_between_them(kind):
    numbers = np.random.default_rng(0).integers(0, 30_000, 100_000) * 1001
    rows = pa.array(numbers, mask=numbers % 97 == 0).cast(kind)
    check([rows[:100], rows[100:50_000]], rows)


def test_long_texts_with_one_hash_stay_apart():
    numbering = Numbering(pa.binary())
    # A word that equals the first seed makes a product 0, whatever came before.
    seed = numbering._table.seeds[:1].tobytes()
    rows = pa.array([b"%d" % (n % 300) + b"-" * 20 + seed + b"12345678" for n in range(900)])
    check([rows[:200], rows[:250]], rows, numbering)


def test_values_of_another_width_are_refused():
    with pytest.raises(TypeError, match="int64 cannot take int32"):
        Numbering(pa.int64()).find(pa.array([1], pa.int32()))
