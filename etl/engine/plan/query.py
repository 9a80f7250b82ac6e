"""A dataset's recipe as a tree of nodes, each followed by the steps that run in its tasks."""

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import pairwise
from typing import TYPE_CHECKING, Any, ClassVar

import pyarrow as pa

from etl.engine.run.partition import Partition
from etl.engine.run.runner import Runner
from etl.engine.shuffle.side import Side, map_side
from etl.ops.sql.clock import Timed
from etl.ops.steps.chain import Step, output_schema
from etl.ops.steps.columns import Drop
from etl.ops.steps.functions import FunctionStep
from etl.ops.steps.step import BroadcastStep, Demand, Traceable
from etl.source import Guess, GuessingSource, Source

if TYPE_CHECKING:
    from etl.engine.plan.scan import Scan

_EXPANSION = 4  # from the bytes in a file to those in memory


@dataclass(frozen=True, eq=False)
class Node(ABC):
    """Where a query's rows come from: a source, or an operation on other queries."""

    map_only: ClassVar[bool] = True
    """Whether its tasks need nothing but a source's splits, given that its inputs' do."""

    inputs: tuple["Query", ...] = field(default=(), kw_only=True)

    @abstractmethod
    def outline(self) -> list[str]:
        """Describe the node and its inputs, a line for each operation."""

    @abstractmethod
    def schema(self) -> pa.Schema | None:
        """Check what can be checked, and return the schema unless a user's function decides it."""

    @abstractmethod
    def fingerprint(self) -> Any:
        """Return what tells the node from others, but for its inputs, as JSON values."""

    @abstractmethod
    def partitions(self, runner: Runner) -> list[Partition]:
        """Return the node's partitions. Earlier stages run now, unless the runner is lazy."""

    def pushed_down(self, demand: Demand | None) -> "Node":
        """Read no more than it takes to meet a demand. None asks for everything."""
        return self.with_inputs(Query.pushed_down)

    def check_incremental(self, mode: str) -> None:  # noqa: B027
        """Raise if a write in this mode would be wrong, given that inputs bring only new rows."""

    def passage(self, number: int) -> Traceable | None:
        """Say what becomes of the columns of an input's rows, unless they pass unchanged."""
        return None

    def estimated_bytes(self) -> float:
        """Guess from the plans alone how large the rows are."""
        return sum(query.node.estimated_bytes() for query in self.inputs)

    @property
    def driving_inputs(self) -> tuple["Query", ...]:
        """The inputs, but for one in which the rows of an incremental read are only looked up."""
        return self.inputs

    def with_inputs(self, change: Callable[["Query"], "Query"]) -> "Node":
        return replace(self, inputs=tuple(map(change, self.inputs)))

    def with_scans(self, change: Callable[["Scan"], "Scan"]) -> "Node":
        return self.with_inputs(lambda query: query.with_scans(change))

    @property
    def scans(self) -> list["Scan"]:
        """The nodes that read a source, in source order."""
        return [scan for query in self.inputs for scan in query.node.scans]

    @property
    def is_incremental(self) -> bool:
        """Whether any of the rows come from an incremental source."""
        return any(query.node.is_incremental for query in self.inputs)


@dataclass(frozen=True, eq=False)
class Query:
    """A node, and the steps that follow in the same tasks."""

    node: Node
    steps: tuple[Step, ...] = ()

    def then(self, *steps: Step) -> "Query":
        return Query(self.node, (*self.steps, *steps))

    def outline(self) -> list[str]:
        return self.node.outline() + [f".{step.describe()}" for step in self.steps]

    def schema(self) -> pa.Schema | None:
        return self._schemas()[-1]

    def _schemas(self) -> list[pa.Schema | None]:
        """List the node's schema, and that after each step."""
        schemas = [self.node.schema()]
        for step in self.steps:
            schemas.append(output_schema(step, schemas[-1]))
        return schemas

    def partitions(self, runner: Runner) -> list[Partition]:
        return with_steps(self.node.partitions(runner), *self.steps)

    def as_side(
        self, runner: Runner, *, given: tuple[BroadcastStep, Any] | None = None, **how: Any
    ) -> Side:
        """Run the query, and any step that is `given`, as one input of a shuffle.

        `how` is for `map_side`.
        """
        with runner.confirming():
            partitions = [p.then_given(*given) if given else p for p in self.partitions(runner)]
            return map_side(runner, partitions, **how)

    def as_side_of_rows(self, runner: Runner, **how: Any) -> Side:
        """Like `as_side`, for runs of whole rows. If lazy, their size is guessed from the plans."""
        side = self.as_side(runner, **how)
        if not runner.lazy:
            return side
        tasks = len(side.sizes)
        return replace(side, sizes=[self.node.estimated_bytes() * _EXPANSION / tasks] * tasks)

    def pushed_down(self, demand: Demand | None = None) -> "Query":
        """Tell each source which of its columns and rows can matter. None asks for everything."""
        schemas = self._schemas()
        steps: list[Step] = []
        for step, (before, after) in reversed([*zip(self.steps, pairwise(schemas), strict=True)]):
            if isinstance(step, FunctionStep) or not before:  # It may look at any column.
                demand = None
            else:
                step, demand = step.pushed_down(demand or Demand.whole(after), before)
            steps.append(step)
        return Query(self.node.pushed_down(demand), tuple(reversed(steps)))

    def narrowed_to(self, demand: Demand) -> "Query":
        """Push a demand down, and drop the columns that only this query's own steps needed."""
        query = self.pushed_down(demand)
        names = [field.name for field in query.schema() or ()]
        unused = tuple(name for name in names if name not in demand.columns)
        return query.then(Drop(unused, lenient=True)) if 0 < len(unused) < len(names) else query

    def with_scans(self, change: Callable[["Scan"], "Scan"]) -> "Query":
        return Query(self.node.with_scans(change), self.steps)

    def at(self, moment: datetime) -> "Query":
        """Set the one clock that all of a job's expressions read."""
        node = self.node
        if node.inputs:
            node = node.with_inputs(lambda each: each.at(moment))
        steps = (step.at(moment) if isinstance(step, Timed) else step for step in self.steps)
        return Query(node.at(moment) if isinstance(node, Timed) else node, tuple(steps))

    @property
    def reads_clock(self) -> bool:
        parts = (part for query in self.walk() for part in (query.node, *query.steps))
        return any(isinstance(part, Timed) and part.reads_clock for part in parts)

    def with_sources(self, change: Callable[[Source[Any]], Source[Any]]) -> "Query":
        return self.with_scans(lambda scan: type(scan)(change(scan.source)))

    def walk(self) -> Iterator["Query"]:
        """Yield this query after those that feed it, in source order."""
        for query in self.node.inputs:
            yield from query.walk()
        yield self

    @property
    def leaves(self) -> list[Node]:
        return [query.node for query in self.walk() if not query.node.inputs]

    @property
    def driving_leaves(self) -> list[Node]:
        """The leaves that bring rows of their own to the output, as a lookup table does not."""
        inputs = self.node.driving_inputs
        return [leaf for each in inputs for leaf in each.driving_leaves] or [self.node]

    @property
    def sources(self) -> list[Source[Any]]:
        return [scan.source for scan in self.node.scans]

    @property
    def guessing_sources(self) -> list[GuessingSource[Any]]:
        return [each for each in self.sources if isinstance(each, GuessingSource) and each.guess]

    @property
    def guess(self) -> Guess:
        """All that the sources have taken from samples."""
        guesses = (source.guess for source in self.guessing_sources)
        return functools.reduce(operator.or_, guesses, Guess.NOTHING)

    @property
    def map_only(self) -> bool:
        """Whether each task reads a source's splits and needs no other task."""
        return all(query.node.map_only for query in self.walk())


def with_steps(partitions: list[Partition], *steps: Step) -> list[Partition]:
    if not steps:
        return partitions
    return [replace(each, steps=(*each.steps, *steps)) for each in partitions]
