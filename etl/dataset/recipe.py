"""What every group of a dataset's methods builds on."""

from datetime import UTC, datetime
from typing import Any, Self

from etl.engine.plan.query import Node, Query
from etl.engine.plan.scan import Scan
from etl.ops.steps.chain import Step
from etl.source import Source


class Recipe:
    """Holds a query, and makes datasets of longer ones."""

    def __init__(self, origin: Source[Any] | Query) -> None:
        self._query = origin if isinstance(origin, Query) else Query(Scan(origin))

    def _then(self, *steps: Step) -> Self:
        return type(self)(self._query.then(*steps))

    def _from(self, node: Node) -> Self:
        return type(self)(Query(node))

    def _afresh(self) -> Query:
        """Return the query for a new job, which must see its inputs as they are now."""
        query = self._query.with_sources(lambda source: source.refreshed())
        return query.at(datetime.now(UTC))
