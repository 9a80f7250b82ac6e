import base64
import datetime as dt
import json
import struct
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from etl.values.spelling import UnwritableError, to_json, to_text
from tests.formats.tables import TEXT, UUID


def spelt(values, kind):
    """Spell a slice with a NULL in it, which is where offsets go wrong."""
    text = to_text(pa.array([*values, None, *values], kind)[len(values) :]).to_pylist()
    assert text[0] is None
    return text[1:]


@pytest.mark.parametrize(
    ("kind", "value", "text"),
    [
        (pa.bool_(), True, "true"),
        (pa.uint64(), 2**64 - 1, "18446744073709551615"),
        (pa.float64(), 1, "1.0"),
        (pa.float64(), -0.0, "-0.0"),
        (pa.float32(), 1.1, "1.1"),
        (pa.float64(), float("nan"), "NaN"),
        (pa.float64(), float("-inf"), "-Infinity"),
        (pa.decimal128(38, 18), 0, "0.000000000000000000"),
        (pa.decimal128(5, -2), 1200, "1200"),
        (pa.decimal32(9, 8), Decimal("-1e-8"), "-0.00000001"),
        (pa.date64(), dt.date(1, 1, 1), "0001-01-01"),
        (pa.time64("us"), dt.time(1, 2, 3, 4), "01:02:03.000004"),
        (pa.timestamp("s"), dt.datetime(2024, 3, 10, 2, 30), "2024-03-10 02:30:00"),
        (pa.timestamp("ns"), 1, "1970-01-01 00:00:00.000000001"),
        # New York was then 4:56:02 behind, which no ISO offset can say.
        (pa.timestamp("s", "America/New_York"), dt.datetime(1800, 1, 1), "1800-01-01 00:00:00Z"),
        (pa.duration("s"), -3020399, "-838:59:59"),
        (pa.duration("us"), -1, "-00:00:00.000001"),
        (pa.duration("ns"), -(2**63), "-2562047:47:16.854775808"),
        (pa.uuid(), UUID, str(UUID)),
        (pa.binary(2), b"\xff\0", "/wA="),
        (pa.string_view(), "a", "a"),
        (pa.json_(), '{"a": 1}', '{"a": 1}'),
        (pa.dictionary(pa.int8(), pa.string()), "a", "a"),
        (pa.list_(pa.int8(), 2), [1, None], "[1,null]"),
        (
            pa.large_list(pa.list_(pa.date32())),
            [[dt.date(2024, 1, 2)], None],
            '[["2024-01-02"],null]',
        ),
        (pa.map_(pa.int8(), pa.bool_()), [(1, True), (2, None)], '{"1":true,"2":null}'),
        (pa.struct({'a"': pa.struct([])}), {'a"': {}}, '{"a\\"":{}}'),
    ],
    ids=str,
)
def test_each_type_has_one_spelling(kind, value, text):
    assert spelt([value], kind) == [text]


@given(st.lists(st.floats(allow_nan=False)))
def test_floats_read_back_bit_for_bit(values):
    read = [float(text) for text in spelt(values, pa.float64())]
    assert [struct.pack("d", v) for v in read] == [struct.pack("d", v) for v in values]


@given(st.lists(st.integers(-(10**38) + 1, 10**38 - 1)), st.integers(0, 38))
def test_decimals_have_every_digit_and_no_exponent(digits, scale):
    values = [Decimal(f"{n}e{-scale}") for n in digits]
    assert spelt(values, pa.decimal128(38, scale)) == [f"{value:f}" for value in values]


@given(st.lists(st.binary()))
def test_bytes_are_base64(values):
    assert spelt(values, pa.large_binary()) == [base64.b64encode(v).decode() for v in values]


@given(st.lists(st.lists(st.none() | TEXT)))
def test_nested_text_is_valid_json(values):
    text = to_json(pa.array(values, pa.list_(pa.string())))
    assert [json.loads(each) for each in text.to_pylist()] == values


def test_a_map_may_hold_only_nulls():
    maps = pa.array([[], [(1, None), (2, None), (3, None)]], pa.map_(pa.int64(), pa.null()))
    assert to_text(maps[1:]).to_pylist() == ['{"1":null,"2":null,"3":null}']


def test_a_null_list_hides_the_items_beneath_it():
    lists = pa.ListArray.from_arrays(
        [0, 1, 3, 4], [1, 2, 3, 4], mask=pa.array([False, True, False])
    )
    assert to_text(lists).to_pylist() == ["[1]", None, "[4]"]


@pytest.mark.parametrize("kind", [pa.timestamp("us"), pa.time64("us")], ids=str)
def test_a_moment_that_has_no_text_is_refused(kind):
    with pytest.raises(UnwritableError, match="outside the range"):
        to_text(pa.array([2**62], kind))
