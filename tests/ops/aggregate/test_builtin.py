import statistics
import uuid
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction

import pyarrow as pa
import pytest

from etl.errors import EtlError, UsageError
from etl.ops.aggregate.builtin import BUILT_IN
from tests.ops.aggregate.support import aggregate, one


@pytest.mark.parametrize("rows", [1, 2, 10])
@pytest.mark.parametrize(
    "values",
    [
        pa.array([2**62] * 4),
        pa.array([-(2**63), -1]),
        pa.array([2**64 - 1, 1], pa.uint64()),
        pa.array([Decimal(10**38 - 1)] * 4, pa.decimal128(38, 0)),
        pa.array([Decimal(10**76 - 1)] * 12, pa.decimal256(76, 0)),
    ],
    ids=lambda values: str(values.type),
)
def test_a_sum_that_does_not_fit_is_an_error(values, rows):
    with pytest.raises(EtlError, match=r"result=sum\(v\).*does not fit"):
        one(values, "sum", rows)


@pytest.mark.parametrize("rows", [1, 2, 10])
def test_a_sum_may_pass_the_limit_on_its_way(rows):
    assert one([2**63 - 1, 2**63 - 1, -(2**63), -5], "sum", rows) == 2**63 - 7


def test_a_cast_to_decimal_makes_room_for_any_integer_sum():
    assert one(pa.array([2**62] * 5).cast(pa.decimal128(38, 0)), "sum") == 5 * 2**62


def test_the_mean_of_huge_integers_does_not_wrap():
    assert one([2**63 - 1] * 5, "mean") == 2.0**63


def test_the_mean_of_decimals_is_not_rounded_to_their_scale():
    assert one([Decimal("0.01"), Decimal("0.02")], "mean") == pytest.approx(0.015, rel=1e-15)


@pytest.mark.parametrize("rows", [1, 7, 100])
def test_variance_survives_values_far_larger_than_their_spread(rows):
    values = [1e15 + (n * n) % 7 for n in range(100)]
    assert one(values, "var", rows) == pytest.approx(statistics.variance(values), rel=1e-12)


@pytest.mark.parametrize("rows", [1, 2, 10])
@pytest.mark.parametrize(
    "values",
    [
        pa.array([2**60, 2**60 + 1, None, 2**60 + 2]),
        pa.array([-(2**60) - 1, -(2**60), -(2**60) + 1]),
        pa.array([-(2**63), 2**63 - 1, 0]),
        pa.array([0, 2**64 - 1, 5], pa.uint64()),
        pa.array([2**63 - 1, 2**63, 2**63 + 5], pa.uint64()),
        pa.array([Decimal(f"1.{n:030}") for n in (1, 2, 4)], pa.decimal128(38, 30)),
        pa.array([Decimal(n) for n in (1 - 10**38, 10**38 - 1, 7)], pa.decimal128(38, 0)),
        pa.array([Decimal(n - 2**192) for n in (-1, 0, 3)], pa.decimal256(76, 0)),
        pa.array([Decimal(f"1234567890123456.0{n}") for n in (1, 2, 4)], pa.decimal64(18, 2)),
        pa.array([Decimal("-0.01"), None, Decimal("0.02")], pa.decimal32(5, 2)),
    ],
    ids=lambda values: str(values.type),
)
def test_variance_uses_every_digit(values, rows):
    exact = statistics.variance(map(Fraction, values.drop_null().to_pylist()))
    assert one(values, "var", rows) == pytest.approx(float(exact), rel=1e-14, abs=0)


@pytest.mark.parametrize("partitions", [1, 3])
def test_each_group_deviates_from_its_own_values(partitions):
    values = [each for n in range(3) for each in (2**60 + n, 2 * n - 2**62, None)]
    table = {"k": [0, 1, 2] * 3, "v": values}
    result = aggregate(table, ["k"], rows=4, partitions=partitions, std=("v", "std"))
    assert result.sort_by("k")["std"].to_pylist() == [1, 2, None]


def test_durations_add_up():
    assert one([timedelta(hours=1), None, timedelta(days=-1)], "sum") == timedelta(hours=-23)


@pytest.mark.parametrize(
    "kind", [pa.null(), pa.int32(), pa.float64(), pa.decimal128(5, 2)], ids=str
)
def test_nothing_but_nulls(kind):
    result = aggregate({"v": pa.nulls(3, kind)}, **{name: ("v", name) for name in BUILT_IN})
    expected = dict.fromkeys(BUILT_IN) | {"count": 0, "size": 3, "nunique": 0, "list": [None] * 3}
    assert result.to_pylist() == [expected]


@pytest.mark.parametrize("values", [[[1], None, [2, 3]], [{"a": 1}, None, {"a": 2}]])
def test_nested_values_are_counted_picked_and_collected(values):
    results = [one(values, name) for name in ("count", "first", "last", "list")]
    assert results == [2, values[0], values[2], values]


@pytest.mark.parametrize(
    "values",
    [
        pa.array(["b", None, "a", "b"]).dictionary_encode(),
        pa.array(["b", None, "a", "b"], pa.string_view()),
        pa.array([b"b", None, b"a", b"b"], pa.binary(1)),
        pa.array([2, None, 1, 2], pa.decimal32(5, 1)),
        pa.array([2, None, 1, 2], pa.decimal256(50, 1)),
        pa.array([2, None, 1, 2], pa.float16()),
        pa.array([2, None, 1, 2], pa.time32("s")),
        pa.array([2, None, 1, 2], pa.duration("s")),
        pa.array([2, None, 1, 2], pa.timestamp("ms", "Asia/Tokyo")),
        pa.array([n and uuid.UUID(int=n).bytes for n in (2, None, 1, 2)], pa.uuid()),
        pa.array(["2", None, "1", "2"], pa.json_()),
    ],
    ids=lambda values: str(values.type),
)
def test_less_common_types_serve_as_keys_and_values(values):
    high, _, low, _ = values.to_pylist()
    counts = aggregate({"k": values}, ["k"], n=("k", "size"))
    assert counts.to_pydict() == {"k": [low, high, None], "n": [1, 2, 1]}
    assert len(aggregate({"k": values}, ["k"], partitions=3, n=("k", "size"))) == 3
    results = [one(values, name) for name in ("min", "max", "nunique", "last", "list")]
    assert results == [low, high, 2, high, values.to_pylist()]


@pytest.mark.parametrize(
    ("values", "function"),
    [(["1"], name) for name in ("sum", "mean", "var", "std", "any", "all")]
    + [([[1]], name) for name in ("min", "nunique")],
)
def test_a_type_that_does_not_fit_is_named(values, function):
    with pytest.raises(UsageError, match=rf'result={function}\(v\): "v" is (string|list)'):
        one(values, function)
