"""Types are spelt as they are parsed, and text reads back as it was written or is refused."""

import io

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import etl
from etl.hive.formats import HiveText
from etl.hive.layout import TextLayout
from etl.hive.text_fields import FieldParser
from etl.hive.types import arrow_type, hive_type, normalized

TYPES = st.recursive(
    st.sampled_from(["int", "string", "timestamp", "binary", "decimal(38,2)"]),
    lambda inner: (
        inner.map("array<{}>".format)
        | inner.map("map<string,{}>".format)
        | st.builds("struct<a:{},b_1:{}>".format, inner, inner)
    ),
    max_leaves=5,
)


@given(TYPES)
def test_a_type_comes_back_from_arrow(text):
    assert hive_type(arrow_type(text)) == normalized(text.replace(",", " , ")) == text


def test_other_spellings():
    given = ["DECIMAL", "Decimal(5)", "INTEGER", "VARCHAR (3)", "STRUCT<`A`: INT>"]
    expected = ["decimal(10,0)", "decimal(5,0)", "int", "varchar(3)", "struct<A:int>"]
    assert list(map(normalized, given)) == expected


@pytest.mark.parametrize(
    "text", ["", "array<int", "int>", "map<int>", "char(256)", "varchar", "decimal(39)", "int(3)"]
)
def test_what_is_no_type_is_refused(text):
    with pytest.raises(etl.UsageError, match="not a Hive type"):
        arrow_type(text)


VALUES = st.none() | st.text("\\,\x01\x02\n\rNnré\0", max_size=4)


@given(
    st.lists(st.tuples(VALUES, VALUES), min_size=1, max_size=4),
    st.sampled_from([",", "\x01"]),
    st.sampled_from(["\\N", "", "n"]),
    st.sampled_from([("\\", True), ("\\", False), (None, False)]),
)
def test_text_reads_back_or_is_refused(rows, delimiter, null, escaping):
    layout = TextLayout(delimiter, null, *escaping)
    schema = pa.schema({"a": pa.string(), "b": pa.string()})
    table, sink = pa.table(list(zip(*rows, strict=True)), schema=schema), io.BytesIO()
    try:
        with HiveText(layout).writer(sink, schema, joined=False) as write:
            write(table)
    except etl.EtlError:
        assert layout != TextLayout(delimiter), "a new table holds any text"
        return
    lines = pa.array(sink.getvalue().splitlines(), pa.string())
    assert FieldParser(layout).parse(lines, dict(enumerate(schema))) == table
