"""rename, drop and cast, and what they let through to the source."""

import json
from decimal import Decimal

import pyarrow as pa
import pytest

import etl
from tests.ops.steps.test_expressions import Pruning
from tests.support import from_table


@pytest.mark.parametrize(
    ("build", "expected", "offers"),
    [
        (
            lambda d: d.rename({"a": "b", "b": "a"}).filter("a > 4").select("a", "b"),
            {"a": [6], "b": [None]},
            [("ab", "(b > 4)")],
        ),
        (lambda d: d.rename({"a": "x"}).select("c"), {"c": ["x", "y", "z"]}, [("c", False)]),
        (lambda d: d.drop("a", ["c", "d"]), {"b": [0, 4, 6]}, [("b", False)]),
        (lambda d: d.filter("a = 2").drop("a", "c", "d"), {"b": [4]}, [("ab", "(a == 2)")]),
        (
            lambda d: d.drop("a", "c", "d").rename({"b": "a"}).filter("a = 4"),
            {"a": [4]},
            [("b", "(b == 4)")],
        ),
        (
            lambda d: d.cast({"b": "string"}).filter("b > '10'").filter("a > 0").select("b"),
            {"b": ["4"]},
            [("ab", "(a > 0)")],
        ),
        (lambda d: d.select(x="B").filter("x > 4"), {"x": [6]}, [("b", "(b > 4)")]),
        (lambda d: d.select(b="b + 1").filter("b > 6"), {"b": [7]}, [("b", False)]),
    ],
)
def test_columns_and_conditions_reach_the_source_under_its_names(build, expected, offers):
    source = Pruning()
    rows = build(etl.read(source))
    assert rows.to_arrow().to_pydict() == expected
    assert source.offers == offers
    assert rows.count() == len(next(iter(expected.values())))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda d: d.rename({"aa": "x"}).select("b"), 'no column "aa". Did you mean "a"'),
        (lambda d: d.rename({"a": "b"}).select("c"), 'two columns named "b"'),
        (lambda d: d.rename({"a": "x"}).select("a"), 'no column "a"'),
        (lambda d: d.rename("a"), "takes a dict"),
        (lambda d: d.drop("q").select("a"), 'no column "q"'),
        (lambda d: d.drop(*"abcd"), "leave no column"),
        (lambda d: d.drop("a").filter("a > 1"), 'no column "a"'),
        (lambda d: d.cast({"q": "int8"}), 'no column "q"'),
        (lambda d: d.cast({"a": "number"}), "There is no type"),
        (lambda d: d.cast({"c": "int8"}).select("a"), 'Column "c".*x'),
    ],
)
def test_a_mistake_is_named(build, message):
    with pytest.raises(etl.EtlError, match=message):
        build(etl.read(Pruning())).count()


def test_a_cast_changes_no_value_and_its_advice_works():
    rows = from_table(pa.table({"price": [Decimal("1.255"), Decimal("2.500")]}), 1)
    cents = {"price": pa.decimal128(8, 2)}
    with pytest.raises(etl.EtlError, match=r"1\.255.*round\(price, 2\)"):
        rows.cast(cents).to_arrow()
    rounded = rows.with_columns(price="round(price, 2)").cast(cents).to_arrow()
    assert rounded == pa.table({"price": [Decimal("1.26"), Decimal("2.50")]}, pa.schema(cents))


@pytest.fixture(scope="module")
def late(tmp_path_factory):
    """JSON Lines in which only a row beyond the sample has the key "late"."""
    path = tmp_path_factory.mktemp("late") / "rows.jsonl"
    rows = [{"a": n, "b": "x" * 1000} for n in range(3000)]
    rows[1700]["late"] = 7
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda d: d.drop("b"), {"a": 1700, "late": 7}),
        (lambda d: d.drop("b", "late"), {"a": 1700}),
        (lambda d: d.rename({"a": "n"}).drop("b"), {"n": 1700, "late": 7}),
        (lambda d: d.rename({"late": "n"}).select("n"), {"n": 7}),
        (lambda d: d.cast({"late": "string"}).drop("b"), {"a": 1700, "late": "7"}),
        (lambda d: d.with_columns(b="a + 1"), {"a": 1700, "b": 1701, "late": 7}),
        (lambda d: d.select(n="late + a"), {"n": 1707}),
    ],
)
def test_a_column_that_comes_late_is_not_lost(late, build, expected):
    assert " late " not in repr(etl.read_jsonl(late))
    assert build(etl.read_jsonl(late)).to_arrow().slice(1700, 1).to_pylist() == [expected]
