"""Rows are taken as Arrow takes them, from any chunks."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from etl.values import taking
from etl.values.casting import take
from etl.values.schema import viewless
from tests.values.samples import LEAVES, listed, meanings

TEXTS = pa.array(["", None, "é" * 24, "a" * 47, "b" * 49, "c" * 300])
SAMPLES = [*LEAVES, TEXTS, TEXTS.cast(pa.large_string()), listed(TEXTS), pa.nulls(1)]
TABLE = viewless(
    pa.table({str(i): take(v, pa.array(np.arange(30) % len(v))) for i, v in enumerate(SAMPLES)})
)


@pytest.fixture(autouse=True)
def kernels(monkeypatch):
    monkeypatch.setattr(taking, "WORTH_LOADING", 0)
    monkeypatch.setattr(taking, "_LEAST_CHUNK", 0)


@pytest.mark.parametrize("checked", [True, False])
@settings(max_examples=12)
@given(st.lists(st.tuples(st.integers(0, 29), st.integers(0, 12)), min_size=1), st.data())
def test_the_rows_are_those_that_arrow_takes(request, checked, slices, data):
    if checked:
        request.getfixturevalue("checked_kernels")
    table = pa.concat_tables(TABLE.slice(*each) for each in slices)
    rows = np.array(data.draw(st.lists(st.integers(-1, len(table) - 1))), np.int64)
    found, expected = taking.take_rows(table, rows), table.take(pa.array(rows, mask=rows < 0))
    found.validate(full=True)
    assert found.schema == expected.schema
    for ours, arrows in zip(found.columns, expected.columns, strict=True):
        assert meanings(ours.combine_chunks()) == meanings(arrows.combine_chunks())


@pytest.mark.usefixtures("checked_kernels")
def test_chunks_of_any_length_with_and_without_a_bitmap():
    random = np.random.default_rng(0)
    sizes = [1, 1023, 1, 3000, 0, 7, 1024]
    chunks = [pa.array(random.random(n), mask=random.random(n) < 0.5 * (n % 2)) for n in sizes]
    texts = pa.chunked_array([[""] * 2000, ["x"] * (sum(sizes) - 2000)])
    table = pa.table({"a": pa.chunked_array(chunks), "b": texts})
    rows = random.permutation(len(table))
    assert taking.take_rows(table, rows).equals(table.take(rows))
    with pytest.raises(IndexError, match="beyond the table"):
        taking.take_rows(table, np.array([len(table)]))
