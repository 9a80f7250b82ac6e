"""What people who think in SQL try first works, or is told how to."""

import datetime
import traceback
from decimal import Decimal

import pyarrow as pa
import pytest

import etl
from tests.databases.conftest import postgres  # noqa: F401
from tests.support import from_table

ROWS = from_table(pa.table({"k": [1, 2], "x": [1.5, 2.5]}))


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: ROWS.sort({"k": "desc"}), "descending="),
        (lambda: ROWS.select(day="2024-01-01"), "would give a number"),
        (lambda: ROWS.select(code="007"), "would give a number"),
        (lambda: ROWS.with_columns(a="k + 1", b="a * 2"), "a second with_columns"),
        (lambda: ROWS.filter("t.k > 1"), "no table's name"),
        (lambda: ROWS.select(k="nvl(k, 0)"), "Use coalesce"),
        (lambda: ROWS.cast({"x": "decimal"}), r"decimal\(12, 2\)"),
        (lambda: ROWS.cast({"x": "int) + (1"}), "There is no type"),
        (
            lambda: ROWS.groupby().window(m="percentile_cont(0.5) within group (order by x)"),
            r"quantile_cont\(amount, 0.5\)",
        ),
    ],
)
def test_a_mistake_gets_advice_and_no_long_traceback(attempt, message):
    with pytest.raises(etl.UsageError, match=message) as caught:
        attempt().count()
    assert len(traceback.extract_tb(caught.tb)) < 10


def test_cast_takes_the_names_of_sql():
    types = {"k": "bigint", "x": "DECIMAL(12, 2)"}
    assert ROWS.cast(types).schema.types == [pa.int64(), pa.decimal128(12, 2)]
    assert ROWS.cast({"k": "int8", "x": "text"}).schema.types == [pa.int8(), pa.string()]


def test_a_zoned_column_is_compared_with_a_finer_constant():
    times = pa.array([datetime.datetime(2024, 1, 31, 23, 59, 59)], pa.timestamp("ms", "Asia/Tokyo"))
    table = from_table(pa.table({"t": times}))
    assert table.filter("t < now()").count() == 1
    assert table.filter("t < '2024-01-31 23:59:59.000001'").count() == 1
    assert table.filter("t < '2024-01-31 23:59:58.999999'").count() == 0


@pytest.mark.parametrize(
    "largest",
    [
        lambda rows: rows.sort("v", descending=True).limit(1),
        lambda rows: rows.select(w="v").groupby().top(1, by="w"),
        lambda rows: rows.groupby().agg(v=("v", "max")),
        lambda rows: rows.filter("v > '50'"),
        lambda rows: rows.groupby().window(m="max(v)").select("m").distinct(),
    ],
)
def test_numbers_that_come_as_text_are_never_put_in_the_order_of_text(postgres, largest):  # noqa: F811
    rows = postgres.read(postgres.table("v numeric", [(9,), (100,)]))
    with pytest.raises(etl.UsageError, match=r'numbers as text.*"decimal\(38, 6\)"'):
        largest(rows).count()
    assert largest(rows.cast({"v": "decimal(38, 6)"})).to_arrow()[0].to_pylist() == [Decimal(100)]
    assert rows.filter("v::int > 50").to_arrow()["v"].to_pylist() == ["100"]
