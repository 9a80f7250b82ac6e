"""A source that delegates to a SQL source."""

from abc import abstractmethod
from collections.abc import Sequence

import pyarrow as pa

from etl.source import S, Source
from etl.sources.sql.source import SqlSource


class SqlWrapper(Source[S]):
    """Has the schema, the limits and the consistency of `rows`."""

    @property
    @abstractmethod
    def rows(self) -> SqlSource:
        """The rows and columns that are delivered."""

    @property
    def name(self) -> str:
        return self.rows.name

    @property
    def schema(self) -> pa.Schema:
        return self.rows.schema

    @property
    def max_tasks(self) -> int:
        return self.rows.max_tasks

    @property
    def consistency(self) -> str:
        return self.rows.consistency

    def inputs(self) -> Sequence[tuple[str, str]]:
        return self.rows.inputs()

    def probe(self) -> None:
        self.rows.probe()
