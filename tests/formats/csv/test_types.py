"""Inferred types are those of the whole input, and keep every digit."""

import math
import subprocess
import sys
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import etl
from etl.formats.csv import reader
from tests.formats.csv.helpers import notes, rows

JAN_31, FEB_1 = date(2024, 1, 31), date(2024, 2, 1)


@pytest.fixture
def column(save):
    def column(values, delimiter=";", **options):
        path = save(f"k{delimiter}v\n" + "".join(f"x{delimiter}{value}\n" for value in values))
        return etl.read_csv(path, **options).to_arrow()["v"]

    return column


@pytest.mark.parametrize(
    ("texts", "kind", "values"),
    [
        ("0|-7| 12 ||9007199254740993", pa.int64(), [0, -7, 12, None, 9007199254740993]),
        ("1.50|2|1e-7|-.5|+1.5|-Infinity", pa.float64(), [1.5, 2, 1e-7, -0.5, 1.5, -math.inf]),
        ("0.30000000000000004|1.000000000000000056e-01", pa.float64(), [0.1 + 0.2, 0.1]),
        ("1,234.50|7.25", pa.float64(), [1234.5, 7.25]),
        ("1.234,5|7,25|1\u00a0000,5", pa.float64(), [1234.5, 7.25, 1000.5]),
        ("1.125|0.250", pa.float64(), [1.125, 0.25]),
        ("1.123456789012345678", pa.decimal128(38, 18), [Decimal("1.123456789012345678")]),
        ("0.5|9007199254740993", pa.decimal128(38, 1), [Decimal("0.5"), 9007199254740993]),
        ("true|FALSE|", pa.bool_(), [True, False, None]),
        ("2024-01-31|2024/2/1|31.01.2024", pa.date32(), [JAN_31, FEB_1, JAN_31]),
        ("31 Jan 2024|February 1, 2024|2024年1月31日", pa.date32(), [JAN_31, FEB_1, JAN_31]),
        ("01/02/2024|31/01/2024", pa.date32(), [FEB_1, JAN_31]),
        ("2/1/2024|1/31/2024", pa.date32(), [FEB_1, JAN_31]),
        ("0001-01-01|2024-03-10T02:30", pa.timestamp("us"),
         [datetime.min, datetime(2024, 3, 10, 2, 30)]),
        ("1/31/2024 12:05 am|1/31/2024 1:05:09 PM", pa.timestamp("us"),
         [datetime(2024, 1, 31, 0, 5), datetime(2024, 1, 31, 13, 5, 9)]),
        ("2024-01-31 01:00:00+01:00", pa.timestamp("us", "UTC"),
         [datetime(2024, 1, 31, tzinfo=UTC)]),
    ],
)  # fmt: skip
def test_inferred(column, texts, kind, values):
    found = column(texts.split("|"))
    assert (found.type, found.to_pylist()) == (kind, values)


@pytest.mark.parametrize(
    "texts",
    [
        "1|00123", "1.5|01.5", "1|0x1F", "1|+4930123", "1|2310009E13", "1.5|1e400", "1|n/a",
        "1|12345678901234567890", "0.5|12345678901234567890", "1|1." + "1" * 40, "1|1.2.3",
        "1,234|5", "1.234.567", "01/02/2024|03/04/2024", "31/01/2024|01/31/2024", "2024-02-30",
        "2024-01-31 10:00|2024-01-31 10:00Z", "true|1", "NaN|1.123456789012345678",
    ],
)  # fmt: skip
def test_what_is_ambiguous_or_would_change_stays_text(column, texts):
    assert column(texts.split("|")).to_pylist() == texts.split("|")


def test_nanoseconds_and_nan_are_kept(column):
    assert column(["1970-01-01 00:00:00.000000001"]).cast(pa.int64()).to_pylist() == [1]
    assert math.isnan(column(["NaN", "1"])[0].as_py())


def test_between_commas_a_comma_is_no_decimal_mark_unless_named(column):
    assert column(['"1,2"'], ",").to_pylist() == ["1,2"]
    assert column(['"1,2"', "1.000"], ",", decimal=",").to_pylist() == [1.2, 1000]
    assert column(['"1,200"', "7"], ",", decimal=".").to_pylist() == [1200, 7]


def test_other_columns_tell_decimal_commas_from_thousands(save):
    path = save("price;weight;qty\n1,50;1,125;1.200\n")
    assert rows(path) == [(1.5, 1.125, 1200)]
    assert 'Column "qty" has marks between thousands' in notes(path)


def test_between_semicolons_a_point_may_separate_thousands(save, column):
    assert column(["12.000", "7"]).to_pylist() == ["12.000", "7"]
    assert column(["12.000", "7"], ",").to_pylist() == [12, 7]
    assert rows(save("price;weight\n1.50;1.125\n")) == [(1.5, 1.125)]


def test_a_time_without_offset_is_named_as_the_fault(column):
    with pytest.raises(etl.EtlError, match="has no offset"):
        column(["2024-01-31 10:00"], schema={"v": pa.timestamp("us", "UTC")})


def test_dayfirst_decides_what_the_dates_do_not(column):
    assert column(["01/02/2024"], dayfirst=True).to_pylist() == [FEB_1]
    assert column(["02/01/2024"], dayfirst=False, schema={"v": pa.date32()}).to_pylist() == [FEB_1]


def test_null_markers(save):
    path = save('n,s\nn/a,n/a\n"n/a","n/a"\n,\n1,x\n')
    assert rows(path, null="n/a") == [(None, None), (None, "n/a"), (None, ""), (1, "x")]
    assert rows(path)[:3] == [("n/a", "n/a"), ("n/a", "n/a"), (None, None)]


@pytest.mark.parametrize(
    ("early", "late", "kind"),
    [
        ("94103", "00123", pa.string()),
        ("94103", "94103-2585", pa.string()),
        ("1", "1.5", pa.float64()),
        ("1.5", "1.123456789012345678", pa.decimal128(38, 18)),
        ("", "7", pa.int64()),
        ("01/02/2024", "31/01/2024", pa.date32()),
    ],
)
def test_row_200_000_counts(save, tmp_path, early, late, kind):
    dataset = etl.read_csv(save("k,v\n" + f"x,{early}\n" * 199_999 + f"x,{late}\n"))
    assert "provisional" in " ".join(dataset.plan().notes)
    assert dataset.write_parquet(tmp_path / "out").rows == 200_000
    found = etl.read_parquet(tmp_path / "out").to_arrow()["v"]
    assert found.type == kind == dataset.schema.field("v").type
    assert str(found[-1].as_py()) == late.replace("31/01/2024", "2024-01-31")


POOLS = [
    ["", "1", "-0", " 2", "007", "1.5", "1.234", "1,234", "2,5", "1e3", "NaN", "9007199254740993"],
    ["", "1.123456789012345678", "0.25", "1" * 19, "1.000,5", "1,000.5", "1.5e-30", "5.", '""'],
    ["", "2024-01-31", "01/02/2024", "13/02/2024", "02/13/2024", "2024-01-31 10:00:00.123456789"],
    ["", "true", "1", "1.234", "1,234", "2,5"],
]
COLUMNS = st.sampled_from(POOLS).flatmap(
    lambda pool: st.lists(st.sampled_from(pool), min_size=3, max_size=3)
)


@given(a=COLUMNS, b=COLUMNS, size=st.integers(8, 60), sample=st.integers(1, 30))
def test_types_depend_on_neither_sample_nor_split(save, monkeypatch, a, b, size, sample):
    path = save("a;b\n" + "".join(f"{x};{y}\n" for x, y in zip(a, b, strict=True)))
    whole = etl.read_csv(path, header=True).to_arrow()
    with monkeypatch.context() as patch:
        patch.setattr(reader, "SAMPLE_BYTES", sample)
        dataset = etl.read_csv(path, header=True, split_size=size)
        assert str(dataset.select("a").to_arrow()["a"].combine_chunks()) == str(
            whole["a"].combine_chunks()
        )
        found = etl.read_csv(path, header=True, split_size=size).to_arrow()
    assert found.schema == whole.schema
    assert str(found.combine_chunks()) == str(whole.combine_chunks())


@given(
    st.lists(
        st.from_regex(r"-?[0-9]{1,22}(\.[0-9]{1,22})?", fullmatch=True), min_size=1, max_size=3
    )
)
def test_no_digit_is_lost(column, texts):
    for text, value in zip(texts, column(texts, ",").to_pylist(), strict=True):
        assert value == text or Decimal(str(value)) == Decimal(text)


@given(st.lists(st.floats(allow_nan=False), min_size=1, max_size=5))
def test_printed_floats_are_floats(column, floats):
    assert column(map(repr, floats), ",").combine_chunks() == pa.array(floats)


@pytest.mark.parametrize(
    ("text", "kind", "value"),
    [
        ("007", pa.int16(), 7),
        ("+7", pa.int64(), 7),
        ('""', pa.int64(), None),
        ("1.234,50", pa.decimal128(9, 2), Decimal("1234.50")),
        ("t", pa.bool_(), True),
        ("31.01.2024", pa.date32(), JAN_31),
        ("2024-01-31 00:00:00.0", pa.timestamp("s"), datetime(2024, 1, 31)),
        ("10:30:00", pa.time32("s"), time(10, 30)),
        (" 12 ", pa.string(), " 12 "),
    ],
)
def test_given(column, text, kind, value):
    assert column([text], schema={"v": kind}).to_pylist() == [value]


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("1.5", pa.int64()), ("0x1F", pa.int64()), ("128", pa.int8()), ("1,234", pa.float64()),
        ("1.005", pa.decimal128(9, 2)), ("1" * 38, pa.decimal128(38, 2)),
        ("01/02/2024", pa.date32()),
    ],
)  # fmt: skip
def test_a_given_type_never_alters_a_value(column, text, kind):
    with pytest.raises(etl.EtlError, match='line 2, column "v"'):
        column([text], schema={"v": kind})


def test_unread_columns_are_not_checked(save):
    dataset = etl.read_csv(save("a,b\n1,x\n"), schema={"b": pa.int64()})
    assert dataset.select("a").to_arrow().to_pylist() == [{"a": 1}]


@pytest.mark.parametrize("options", [{}, {"delimiter": ";", "header": False, "null": "0"}])
def test_an_output_reads_back_equal(tmp_path, options):
    table = pa.table(
        {
            " text ": ["007", "", None, " a\r\n"],
            "small": pa.array([0, None, None, -1], pa.int8()),
            "exact": [Decimal("1.50"), None, None, Decimal("-0.01")],
            "bytes": [b"\xff", b"", None, b","],
            "long": [timedelta(hours=-838), None, None, timedelta(0)],
            "list": [[1, None], [], None, [2]],
        }
    )

    class Fixed(etl.Source):
        schema = table.schema

        def plan(self):
            return [0, 2]

        def read(self, split):
            yield table.slice(split, 2)

    etl.read(Fixed()).write_csv(tmp_path / "out", **options)
    assert etl.read_csv(tmp_path / "out", split_size=9).to_arrow() == table


def test_reading_does_not_import_pandas(save):
    path = save("a;b;c;d\n1;1,5;31/01/2024;0.12345678901234567890\nx\n")
    code = "import etl, sys; etl.read_csv(sys.argv[1], on_error='skip').to_arrow()"
    subprocess.run(
        [sys.executable, "-c", f"{code}; assert 'pandas' not in sys.modules", path], check=True
    )
