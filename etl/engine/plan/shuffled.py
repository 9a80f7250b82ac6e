"""What the nodes that shuffle one input have in common."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa

from etl.engine.plan.query import Node


class Work(Protocol):
    """A groupby, a sort or the like, as a value."""

    def describe(self) -> str: ...

    def output_schema(self, source: pa.Schema) -> pa.Schema: ...


@dataclass(frozen=True, eq=False)
class Shuffled(Node):
    """The reducers that do some `work` on the rows of one input."""

    map_only = False

    @property
    @abstractmethod
    def work(self) -> Work: ...

    def outline(self) -> list[str]:
        return [*self.inputs[0].outline(), f".{self.work.describe()}"]

    def schema(self) -> pa.Schema | None:
        rows = self.inputs[0].schema()
        return rows and self.work.output_schema(rows)
