"""Count rows without reading their values, where the source can."""

from etl.engine.plan.query import Query
from etl.engine.plan.scan import Scan
from etl.ops.steps.columns import Drop, Rename, Select
from etl.ops.steps.step import Demand

NO_COLUMN = Demand(frozenset())


def for_count(query: Query) -> Query:
    """Return a query with as many rows as one that has been checked and pushed down.

    Steps get at least one column, since Arrow forgets the rows of a table that has none. So those
    at the end that only choose or name columns are left out.
    """
    scan, steps = query.node, query.steps
    if not isinstance(scan, Scan) or (bare := scan.source.counting(())) is None:
        return query
    while steps and isinstance(steps[-1], Select | Drop | Rename):
        steps = steps[:-1]
    if not steps:
        return Query(Scan(bare))
    return (
        Query(scan, steps)
        .pushed_down(NO_COLUMN)
        .with_sources(lambda source: source.counting(source.schema.names) or source)
    )
