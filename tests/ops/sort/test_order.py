"""Every type as a key, against Python's own order of what the values mean."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import etl
from etl.engine.plan import sorted as plan
from etl.engine.shuffle import graph
from etl.ops.sort import order
from etl.values.casting import take
from etl.values.spelling import plain
from tests.support import Tables, from_table
from tests.values.samples import LEAVES, in_struct, listed, mapped, meanings

WORDS = pa.array(["b", None, "a\0", "a", "é", "a\1", "B", "b", ""])
ENCODED = [
    WORDS.dictionary_encode(),
    WORDS.dictionary_encode(null_encoding="encode"),
    WORDS.dictionary_encode().cast(pa.dictionary(pa.int8(), pa.string(), ordered=True)),
    pc.run_end_encode(WORDS),
    WORDS.cast(pa.large_string()),
    pa.ExtensionArray.from_storage(pa.json_(), WORDS),
    pa.array([0x7FF8 << 48, 0xFFF8 << 48 | 5, 0x7FF0 << 48, 0], pa.uint64()).view(pa.float64()),
    pa.nulls(3),
]


def values_of(column):
    return [each for chunk in column.chunks for each in meanings(plain(chunk))]


def in_order(values, descending, is_float):
    def rank(row):
        is_nan = is_float and values[row] == "nan"
        return is_nan, 0 if is_nan else values[row]

    rows = range(len(values))
    known = sorted((row for row in rows if values[row] is not None), key=rank, reverse=descending)
    return known + [row for row in rows if values[row] is None]


@pytest.mark.parametrize("library", ["Arrow", "kernel"])
@pytest.mark.parametrize("values", LEAVES + ENCODED, ids=lambda values: str(values.type))
def test_every_type_with_an_order_is_a_key_and_keeps_its_type(monkeypatch, values, library):
    picks = np.random.default_rng(0).permutation(np.arange(6 * len(values)) % len(values))
    table = pa.table({"key": take(values, pa.array(picks)), "row": np.arange(len(picks))})
    monkeypatch.setattr(order, "MANY_ROWS", 0 if library == "kernel" else 10**9)
    monkeypatch.setattr(plan, "REDUCER_BYTES", table.nbytes // 4)
    monkeypatch.setattr(graph, "BATCH_BYTES", 1)
    dataset = etl.read(Tables([[table[:3], table[3:7]], [table[7:]]]))
    before = values_of(table["key"])
    for descending in (False, True):
        result = dataset.sort("key", descending=descending).to_arrow()
        expected = in_order(before, descending, pa.types.is_floating(values.type))
        assert result["row"].to_pylist() == expected
        assert result.schema == table.schema
        assert values_of(result["key"]) == [before[row] for row in expected]


@pytest.mark.parametrize("nest", [listed, in_struct, mapped])
def test_nested_columns_go_along_unchanged(monkeypatch, nest):
    monkeypatch.setattr(plan, "REDUCER_BYTES", 300)
    columns = {str(i): nest(pa.concat_arrays([each] * 3))[:5] for i, each in enumerate(LEAVES)}
    table = pa.table({**columns, "key": [4, 3, 2, 1, 0]})
    result = from_table(table).sort("key").to_arrow()
    assert result.schema == table.schema
    for name in columns:
        assert values_of(result[name]) == values_of(table[name])[::-1]


@pytest.mark.parametrize(
    "kind", [pa.list_(pa.int8()), pa.struct({"a": pa.int8()}), pa.month_day_nano_interval()]
)
def test_a_type_without_an_order_is_refused_before_a_row_is_read(kind):
    class Unread(etl.Source):
        schema = pa.schema({"key": kind})

        def plan(self):
            return [0]

        def read(self, split):
            raise AssertionError("a row was read")

    with pytest.raises(etl.EtlError, match='Cannot sort by "key", which is'):
        etl.read(Unread()).sort("key").count()


def test_the_first_rows_are_those_of_the_whole_order():
    random = np.random.default_rng(0)
    numbers = pa.array(random.integers(0, 5, 2000), mask=random.random(2000) < 0.98)
    words = pa.array(random.choice(["a", "b", ""], 2000), mask=random.random(2000) < 0.5)
    columns = [pa.chunked_array([each]) for each in (numbers, words)]
    for descending in ([False, True], [True, False]):
        keys = order.Keys.of(columns, descending)
        for count in (0, 1, 30, 100, 1000, 3000):
            assert keys.first(count).tolist() == keys.order()[:count].tolist()
