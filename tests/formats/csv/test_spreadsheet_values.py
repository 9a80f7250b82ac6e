"""Values as spreadsheets spell them get their types, or stay text and the plan says why."""

import csv
import io
import re
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

import etl
from tests.formats.csv.helpers import notes, rows


@pytest.fixture
def sheet(save):
    """Save a column `v`, beside one that holds the same value in each row."""

    def sheet(values, delimiter=",", beside="x", **options):
        text = io.StringIO()
        table = [("v", "other"), *((value, beside) for value in values.split("|"))]
        csv.writer(text, delimiter=delimiter, **options).writerows(table)
        return save(text.getvalue())

    return sheet


def column(path, **options):
    return [row[0] for row in rows(path, **options)]


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        ("5|", [5, None]),
        ("|1.5", [None, 1.5]),
        ("true|", [True, None]),
        ("2024-01-31|", [date(2024, 1, 31), None]),
        ("a|", ["a", ""]),
    ],
)
def test_a_quoted_empty_field_is_null_unless_it_is_text(sheet, shortsighted, texts, values):
    assert column(sheet(texts, quoting=csv.QUOTE_ALL), split_size=5) == values


@pytest.mark.parametrize(
    ("texts", "delimiter", "beside", "values"),
    [
        ("950|1,200|-1,234,567", ",", "x", [950, 1200, -1234567]),
        ("950|1,200", ",", "2.5", [950, 1200]),
        ("950|1,200", "\t", "1,234,567", [950, 1200]),
        ("1,200|2.5", ",", "x", [1200.0, 2.5]),
        ("950|1.200", ";", "2,5", [950, 1200]),
        ("950|1 200", ";", "2,5", [950, 1200]),
        ("950|1\u00a0200", "\t", "2,5", [950, 1200]),
        ("950|1.200|1.234.567", ";", "x", [950, 1200, 1234567]),
        ("1.200|2,5", ";", "x", [1200.0, 2.5]),
        ("12.000|1.500", "\t", "2.5", [12.0, 1.5]),
        ("12.000|0.500", "\t", "x", [12.0, 0.5]),
        ("12.000|1.500", "\x01", "x", [12.0, 1.5]),
    ],
)
def test_marks_between_thousands(sheet, shortsighted, texts, delimiter, beside, values):
    for size in (6, None):
        found = column(sheet(texts, delimiter, beside), split_size=size)
        assert repr(found) == repr(values)


@pytest.mark.parametrize(
    ("texts", "delimiter", "beside", "decimal", "values"),
    [
        ("12.000|1.500|950", "\t", "x", ",", [12000, 1500, 950]),
        ("12.000|1.500|950", "|", "x", ".", [12, 1.5, 950]),
        ("1,200|950", ",", "x", ".", [1200, 950]),
        ("1,200|950", ";", "2.5", ".", [1200, 950]),
        ("110 001|400 020", ",", "2.5", ".", [110001, 400020]),
        ("612 345 678|699 111 222", ";", "2,5", ",", [612345678, 699111222]),
        ("192.168.100.200|10.100.100.101", ";", "2,5", ",", [192168100200, 10100100101]),
    ],
)
def test_doubtful_marks_stay_text_until_decimal_is_given(
    sheet, texts, delimiter, beside, decimal, values
):
    path = sheet(texts, delimiter, beside)
    assert column(path) == texts.split("|")
    assert re.search(r'"v" stays text.*decimal=', notes(path))
    assert column(path, decimal=decimal) == values


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        ("12/15/21|1/2/50|1/2/49", [date(2021, 12, 15), date(1950, 1, 2), date(2049, 1, 2)]),
        ("01.02.21|01.02.1921", [date(2021, 2, 1), date(1921, 2, 1)]),
        ("15-Dec-99", [date(1999, 12, 15)]),
        ("15/12/21 1:05 PM", [datetime(2021, 12, 15, 13, 5)]),
    ],
)
def test_two_digit_years(sheet, texts, values):
    path = sheet(texts)
    assert column(path) == texts.split("|")
    assert "pass earliest_year=1950." in notes(path)
    assert column(path, earliest_year=1950, split_size=7) == values


def test_two_digit_years_may_need_their_order_too(sheet):
    path, schema = sheet("01/02/03"), {"v": pa.date32()}
    assert "earliest_year=1950 and dayfirst=" in notes(path)
    assert column(path, earliest_year=1900, dayfirst=True) == [date(1903, 2, 1)]
    with pytest.raises(etl.EtlError, match="Pass earliest_year=1950"):
        column(path, schema=schema)
    assert column(path, schema=schema, earliest_year=1950, dayfirst=False) == [date(2003, 1, 2)]
    assert column(sheet("1.2.10"), earliest_year=1950) == ["1.2.10"]


@pytest.mark.parametrize(
    ("texts", "delimiter", "currency", "values"),
    [
        ("$1,234.50|-$5|$-6|($7.25)|$ (8)||9", ",", "$", [1234.5, -5, -6, -7.25, -8, None, 9]),
        ("1.234,50 €|-5\u00a0€", ";", "€", [1234.5, -5]),
        ("USD 5|USD 1,234,567", ",", "USD", [5, 1234567]),
        ("R$ 2,50", ";", "R$", [2.5]),
    ],
)
def test_currency_amounts(sheet, texts, delimiter, currency, values):
    path = sheet(texts, delimiter, beside=f"costs {currency}5")
    assert column(path)[0] == texts.split("|")[0]
    assert f'pass currency="{currency}".' in notes(path)
    assert rows(path, currency=currency, split_size=9) == [
        (v, f"costs {currency}5") for v in values
    ]


def test_currency_with_a_given_type(sheet):
    path, schema = sheet("$1,234.50|€2"), {"v": pa.decimal128(9, 2)}
    with pytest.raises(etl.EtlError, match=r'Pass currency="\$"'):
        column(path, schema=schema)
    assert column(path, schema=schema, currency="$", on_error="skip") == [Decimal("1234.50")]
    assert column(path, currency="$") == ["$1,234.50", "€2"]
