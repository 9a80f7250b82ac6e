"""Whatever the chain of verbs, pushing columns and conditions down does not change its rows."""

from collections import Counter
from dataclasses import dataclass, replace

import dask
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

import etl
from tests.databases.backends import rows_of
from tests.support import from_table

VALUES = [0, 1, 2, 3, None]
TABLE = pa.table(
    {name: [VALUES[n // every % 5] for n in range(12)] for every, name in enumerate("abc", 1)}
)
HOWS = ["inner", "left", "right", "full", "semi", "anti"]


@dataclass(frozen=True)
class Obliging(etl.Source):
    """Leaves out every column and row that it may."""

    table: pa.Table

    @property
    def schema(self):
        return self.table.schema

    def plan(self):
        return [0, 7]

    def read(self, start):
        yield self.table[start : start + 7]

    def push_down(self, columns, predicate):
        table = self.table if predicate is None else self.table.filter(predicate)
        return replace(self, table=table.select(columns or table.column_names))


def verbs(x, y, fresh, how, names):
    """List what can be done to a dataset, given a way to read the table again."""
    other = {name: f"{fresh}{name}" for name in "bc"}
    return [
        lambda d, read: d.filter(f"{x} > 1"),
        lambda d, read: d.filter(f"{x} is null or {y} < 2"),
        lambda d, read: d.select(*{x: 0, y: 0}),
        lambda d, read: d.drop(x) if len(names) > 1 else d,
        lambda d, read: d.rename({x: y, y: x}),
        lambda d, read: d.with_columns({x: y, fresh: f"{x} + 1"}),
        lambda d, read: d.cast({x: pa.int32()}),
        lambda d, read: d.join(
            read().rename({"a": x} if x not in "bc" else {}), x, how=how, suffix=fresh
        ),
        lambda d, read: (
            read().rename(other).join(d, left_on=f"{fresh}b", right_on=x, how=how, suffix=fresh)
        ),
        lambda d, read: d.groupby(x).agg({fresh: (y, "sum")}),
        lambda d, read: d.sort(*names).limit(5),
        lambda d, read: d.sort(*names).distinct(x),
        lambda d, read: d.distinct(),
        lambda d, read: d.groupby(x).top(1, by=names),
        lambda d, read: d.groupby(x).window({fresh: f"sum({y})"}, order_by=y),
        lambda d, read: d.check(holds=f"{x} >= 0"),
    ]


@settings(max_examples=80)
@given(st.data())
def test_a_chain_gives_what_its_verbs_give_one_at_a_time(data):
    chain, table = etl.read(Obliging(TABLE)), TABLE
    with dask.config.set(scheduler="sync"):
        for number in range(data.draw(st.integers(2, 5))):
            names = table.column_names
            x, y = (data.draw(st.sampled_from(names)) for _ in "xy")
            choices = verbs(x, y, f"n{number}", data.draw(st.sampled_from(HOWS)), names)
            verb = choices[data.draw(st.integers(0, len(choices) - 1))]
            chain = verb(chain, lambda: etl.read(Obliging(TABLE)))
            table = verb(from_table(table), lambda: from_table(TABLE)).to_arrow()
        last = data.draw(st.sampled_from(table.column_names))
        for end in (lambda d: d, lambda d: d.filter(f"{last} < 3").select(last)):
            found, wanted = end(chain).to_arrow(), end(from_table(table)).to_arrow()
            assert found.schema == wanted.schema
            assert Counter(rows_of(found)) == Counter(rows_of(wanted))
        assert chain.count() == len(table)
