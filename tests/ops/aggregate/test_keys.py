from collections import Counter
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import etl
from etl.ops.aggregate import keys
from tests.support import Tables


def check(column):
    groups, [distinct] = keys.factorize([column])
    assert distinct.take(groups.ids) == column
    assert len(distinct) == groups.length == len(column.unique())


@pytest.mark.usefixtures("either_kernels")
@pytest.mark.parametrize("function", ["size", "count"])
@pytest.mark.parametrize(("run_bytes", "most"), [(10_000, 2**31), (10**8, 1000), (10**8, 2**31)])
def test_texts_are_counted_across_batches_and_runs(monkeypatch, function, run_bytes, most):
    monkeypatch.setattr("etl.ops.aggregate.combiner.RUN_BYTES", run_bytes)
    monkeypatch.setattr("etl.ops.aggregate.states._MOST_COUNTED", most)
    monkeypatch.setattr("etl.ops.aggregate.states.FEW_ROWS", 0)
    words = [None if n % 50 == 0 else str(n * n % 3001) for n in range(9000)]
    table = pa.table({"word": words, "one": [1] * 9000})
    batches = [table[at : at + 300] for at in range(0, 9000, 300)]
    counts = etl.read(Tables([batches])).groupby("word").agg(n=("one", function)).to_arrow()
    assert dict(zip(*counts.to_pydict().values(), strict=True)) == Counter(words)


@given(st.lists(st.none() | st.integers(2**63 - 9, 2**63 - 1)), st.sampled_from([1, -1]))
def test_integers_that_lie_close_may_be_null_or_at_the_end_of_their_range(numbers, sign):
    check(pa.array([each and sign * each for each in numbers], pa.int64()))


def test_intervals_are_keys():
    spans = pa.array([(1, 2, 3), None, (1, 2, 3), (0, 1, 1)], pa.month_day_nano_interval())
    counts = etl.read(Tables([[pa.table({"k": spans})]])).groupby("k").agg(n=("k", "size"))
    assert dict(zip(*counts.to_arrow().to_pydict().values(), strict=True)) == Counter(
        spans.to_pylist()
    )


@pytest.mark.parametrize("kind", [pa.int32(), pa.int64(), pa.float64(), pa.large_string()], ids=str)
def test_many_distinct_keys(kind):
    numbers = np.random.default_rng(0).integers(0, 30_000, 100_000) * 1001
    check(pa.array(numbers, mask=numbers % 97 == 0).cast(kind))


@pytest.mark.parametrize("kind", [pa.int32(), pa.date32(), pa.timestamp("ns", "UTC")], ids=str)
@given(numbers=st.lists(st.integers(-9, 9)), in_order=st.integers(0, 20))
def test_keys_that_start_in_order_may_not_stay_so(kind, numbers, in_order):
    column = pa.array(sorted(numbers[:in_order]) + numbers[in_order:], f"int{kind.bit_width}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(keys, "_SAMPLE", 2)
        check(column.view(kind))


@given(ids=st.lists(st.integers(0, 3), min_size=1), last=st.sampled_from([None, "0", "x", "long"]))
def test_a_key_that_follows_from_another_but_for_one_row_still_splits(ids, last):
    rows = [*((n, str(n)) for n in ids), (0, last)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(keys, "_SAMPLE", 2)
        groups, found = keys.factorize([pa.array(each) for each in zip(*rows, strict=True)])
    distinct = list(zip(*(each.to_pylist() for each in found), strict=True))
    assert [distinct[group] for group in groups.ids] == rows
    assert len(distinct) == len(set(rows))


def test_one_long_text_is_not_copied_for_each_row_of_its_group():
    texts = pa.array([""] * 5000 + ["x" * 1_000_000])
    assert keys.factorize([pa.array([0] * len(texts)), texts])[0].length == 2


def test_decimals_of_a_negative_scale_are_told_apart():
    values = [None if each is None else Decimal(each) for each in (-1000, 2000, 2000, None, None)]
    table = pa.table({"key": pa.array(values, pa.decimal128(10, -3))})
    assert keys.group_starts(table, ["key"]).tolist() == [0, 1, 3]
