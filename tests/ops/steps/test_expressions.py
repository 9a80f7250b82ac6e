"""select, filter and with_columns, and what they push down to the source."""

from dataclasses import dataclass, field, replace
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pytest

import etl

TABLE = pa.table({"a": [1, 2, None], "b": [0, 4, 6], "c": ["x", "y", "z"], "d": [{"e": 1}] * 3})
a, b, c = map(pc.field, "abc")


@dataclass(frozen=True)
class Pruning(etl.Source):
    """Takes the columns that it is offered, and notes each offer."""

    table: pa.Table = field(default_factory=lambda: TABLE)
    offers: list = field(default_factory=list)

    @property
    def schema(self):
        return self.table.schema

    def plan(self):
        return [0]

    def read(self, split):
        yield self.table

    def push_down(self, columns, predicate):
        self.offers.append((columns and "".join(columns), predicate is not None and str(predicate)))
        return replace(self, table=self.table.select(columns or self.table.column_names))


@pytest.mark.parametrize(
    ("build", "expected", "offers"),
    [
        (lambda d: d.select("c", "a"), {"c": ["x", "y", "z"], "a": [1, 2, None]}, [("ac", False)]),
        (lambda d: d.filter(a > 1).select(["c"]), {"c": ["y"]}, [("ac", "(a > 1)")]),
        (lambda d: d.select(a=b + 1), {"a": [1, 5, 7]}, [("b", False)]),
        (lambda d: d.select(e=pc.field("d", "e")), {"e": [1, 1, 1]}, [("d", False)]),
        (lambda d: d.select(k="'same'"), {"k": ["same"] * 3}, [("a", False)]),
        (lambda d: d.select(z=pc.field(1)), {"z": [0, 4, 6]}, []),
        (lambda d: d.with_columns(a=b).filter(a > 4).select("a"), {"a": [6]}, [("b", "(b > 4)")]),
        (
            lambda d: d.with_columns(a=b, b=a).select("a", "b"),
            {"a": [0, 4, 6], "b": [1, 2, None]},
            [("ab", False)],
        ),
        (lambda d: d.map_batches(lambda t: t).filter(a > 1).select("c"), {"c": ["y"]}, []),
        (lambda d: d.groupby().agg(n=("b", "sum")), {"n": [10]}, [("b", False)]),
    ],
)
def test_only_what_cannot_change_the_result_is_pushed_down(build, expected, offers):
    source = Pruning()
    assert build(etl.read(source)).to_arrow().to_pydict() == expected
    assert source.offers == offers


def test_one_filter_guards_the_next():
    assert etl.read(Pruning()).filter(b != 0).filter(pc.scalar(8) / b == 2).count() == 1


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda d: d.select("A"), 'no column "A". Did you mean "a"'),
        (lambda d: d.filter(pc.field("q") > 1), 'no column "q"'),
        (lambda d: d.filter(a + 1), "must give true or false"),
        (lambda d: d.filter(c > 1), "Cannot compute"),
        (lambda d: d.filter(lambda row: True), "filter takes SQL"),
        (lambda d: d.with_columns(x=len), "Expected SQL"),
        (lambda d: d.select("a", "a"), '"a" twice'),
        (lambda d: d.select(a + 1), "Give an expression a name"),
        (lambda d: d.with_columns(x=b * 2**62), "overflow"),
    ],
)
def test_a_wrong_expression_is_named_and_nothing_is_written(tmp_path, build, message):
    with pytest.raises(etl.EtlError, match=message):
        build(etl.read(Pruning())).write_jsonl(tmp_path / "out")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (a / 100.0, [200000.01, 0.03]),
        (pc.round(pc.field("s", "n") * 1.5, ndigits=1) + 1, [25165823.5, 2.5]),
        (a > 3.5, [True, False]),
        (pc.if_else(a > 3, a, 0.5), [20000001, 0.5]),
        (b > 1, [True, False]),
        (b * (pc.scalar(1) - b), [Decimal("-0.11"), Decimal("0.25")]),
        (pc.if_else(b > 1, b, 0), [Decimal("1.10"), 0]),
        (pc.field("it's\nodd") / 100.0, [0.03, 0.07]),
    ],
)
def test_constants_are_not_narrowed(expression, expected):
    table = pa.table(
        {
            "a": [20000001, 3],
            "b": pa.array([Decimal("1.10"), Decimal("0.50")], pa.decimal128(12, 2)),
            "s": [{"n": 16777215}, {"n": 1}],
            "it's\nodd": [3, 7],
        }
    )
    assert etl.read(Pruning(table)).select(x=expression).to_arrow()["x"].to_pylist() == expected


def test_partitions_are_pruned_with_the_same_constants(tmp_path):
    etl.read(Pruning(pa.table({"a": [3, 4], "b": [1, 2]}))).write_parquet(
        tmp_path / "out", partition_by="a"
    )
    assert etl.read_parquet(tmp_path / "out").filter(a / 100.0 == 0.03).count() == 1


def test_views_can_be_filtered():
    view = pa.string_view()
    texts = {"c": pa.array(["x", "y"], view), "l": pa.array([["x"], []], pa.large_list(view))}
    table = pa.table({"a": [1, 2], **texts})
    assert etl.read(Pruning(table)).filter(a == 1).to_arrow() == table.slice(0, 1)
