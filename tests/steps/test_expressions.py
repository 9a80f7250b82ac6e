"""select, filter and with_columns, and what they push down to the source."""

from dataclasses import dataclass, field, replace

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
        (lambda d: d.select(k="same"), {"k": ["same"] * 3}, [("a", False)]),
        (lambda d: d.select(z=pc.field(1)), {"z": [0, 4, 6]}, []),
        (lambda d: d.with_columns(a=b).filter(a > 4).select("a"), {"a": [6]}, [("b", False)]),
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
        (lambda d: d.filter(lambda row: True), "takes an Arrow expression"),
        (lambda d: d.with_columns(x=len), "Expected an Arrow expression"),
        (lambda d: d.select("a", "a"), '"a" twice'),
        (lambda d: d.select(a + 1), "Give an expression a name"),
        (lambda d: d.with_columns(x=b * 2**62), "overflow"),
    ],
)
def test_a_wrong_expression_is_named_and_nothing_is_written(tmp_path, build, message):
    with pytest.raises(etl.EtlError, match=message):
        build(etl.read(Pruning())).write_jsonl(tmp_path / "out")
    assert not list(tmp_path.iterdir())
