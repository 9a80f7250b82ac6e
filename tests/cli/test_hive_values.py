"""A value that goes into one of Sqoop's types comes back from it, or is refused."""

import datetime as dt
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from etl.cli.export.epochs import _converted
from etl.cli.hive.values import Conversion
from etl.errors import EtlError


def convert(values, kind, **options):
    return Conversion("c", pa.field("c", kind), str(kind), **options)(values)


@given(st.integers(-(10**20), 10**20) | st.integers(-(10**15), 10**15), st.booleans())
def test_a_decimal_becomes_a_double_just_if_that_prints_as_it(digits, as_text):
    number = Decimal(digits).scaleb(-4)
    values = pa.array([number, None], pa.decimal128(30, 4))
    values = values.cast(pa.string()) if as_text else values
    assert convert(values, pa.float64(), rounds=True).to_pylist() == [float(number), None]
    if Decimal(repr(float(number))) == number:
        assert convert(values, pa.float64()).to_pylist() == [float(number), None]
    else:
        with pytest.raises(EtlError, match="would change"):
            convert(values, pa.float64())


@given(st.datetimes(), st.sampled_from(["UTC", "Europe/Berlin", "America/New_York"]))
@example(dt.datetime(1, 1, 3), "UTC")
@example(dt.datetime(1582, 10, 4), "Europe/Berlin")
@example(dt.datetime(2024, 11, 3, 1, 30), "America/New_York")
@example(dt.datetime(2024, 3, 10, 3, 30), "America/New_York")
def test_an_export_undoes_the_milliseconds(moment, zone):
    values = pa.array([moment.replace(microsecond=moment.microsecond // 1000 * 1000), None])
    numbers = convert(values, pa.int64(), zone=zone)
    back = _converted(pa.table({"c": numbers}), {"c": values.type}, zone)
    assert back["c"].to_pylist() == values.to_pylist()


@pytest.mark.parametrize(
    "moment",
    [
        dt.datetime(2024, 3, 31, 2, 30),
        dt.datetime(2024, 1, 1, 0, 0, 0, 1),
        dt.datetime(1582, 10, 9),
    ],
)
def test_a_time_that_java_lacks_is_refused(moment):
    with pytest.raises(EtlError, match="would change"):
        convert(pa.array([moment]), pa.int64(), zone="Europe/Berlin")


def test_an_instant_is_spelled_in_sqoops_zone():
    values = pa.array([dt.datetime(2024, 7, 1, tzinfo=dt.UTC), None])
    text = convert(values, pa.string(), zone="Europe/Berlin")
    assert text.to_pylist() == ["2024-07-01 02:00:00.0", None]
