"""The node that reads a source."""

import functools
import operator
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from etl.cached import cached_property
from etl.engine.plan import identity
from etl.engine.plan.query import Node
from etl.engine.run.partition import Cap, Partition, label_of
from etl.engine.run.reading import read_splits
from etl.engine.run.runner import Runner
from etl.incremental import Increment, Incremental
from etl.ops.steps.step import Demand
from etl.source import Guess, GuessingSource, Source
from etl.values.batches import BATCH_BYTES, row_bytes


@dataclass(frozen=True, eq=False)
class Scan(Node):
    """A source, planned when its splits are first asked for, unless it has `saved_splits`.

    Each job makes its own scans, so that none sees the plan of another.
    """

    source: Source[Any]
    saved_splits: Sequence[Any] | None = None
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    offered: pc.Expression | None = None
    """The condition that was pushed down, of which the source may use any part."""

    @cached_property
    def splits(self) -> Sequence[Any]:
        splits = self.source.plan() if self.saved_splits is None else self.saved_splits
        return splits if isinstance(splits, Sequence) else list(splits)

    def outline(self) -> list[str]:
        return [self.source.describe()]

    def schema(self) -> pa.Schema:
        return self.source.schema

    def fingerprint(self) -> Any:
        return identity.of_undeclared_state(self.source)

    def estimated_bytes(self) -> float:
        width = max(row_bytes(self.source.schema), 1)
        known = (
            getattr(split, "length", None) or (getattr(split, "estimated_rows", None) or 0) * width
            for split in self.splits
        )
        return sum(size or BATCH_BYTES for size in known)

    def with_scans(self, change: Callable[["Scan"], "Scan"]) -> "Scan":
        return change(self)

    @property
    def scans(self) -> list["Scan"]:
        return [self]

    @property
    def is_incremental(self) -> bool:
        return isinstance(self.source, Incremental | Increment)

    def pushed_down(self, demand: Demand | None) -> "Scan":
        if demand is None:
            return self
        source, whole = self.source, self.source.schema.names
        names = [name for name in whole if name in demand.columns] or whole[:1]
        # A reader that is given its columns no longer looks for those that its sample lacked.
        may_grow = isinstance(source, GuessingSource) and Guess.COLUMNS in source.guess
        pruned = names if len(names) < len(whole) and not (demand.unseen and may_grow) else None
        conditions = demand.conditions
        predicate = functools.reduce(operator.and_, conditions) if conditions else None
        if pruned is None and predicate is None:
            return self
        return Scan(source.push_down(pruned, predicate), offered=predicate)

    def partitions(self, runner: Runner) -> list[Partition]:
        """Return a partition for each task. There is always one, to carry the schema."""
        source = self.source
        runner.checks.append(lambda done: source.check(self.splits, self.findings(done)))
        cap = Cap(f"etl-{self.id}", source.max_tasks) if source.max_tasks else None

        def partition(splits: Sequence[Any]) -> Partition:
            label = label_of(splits[0]) if splits else source.describe()
            more = f", and {len(splits) - 1:,} more splits" if len(splits) > 1 else ""
            return Partition(
                f"read-{source.name}",
                label + more,
                functools.partial(read_splits, source, tuple(splits)),
                hosts=tuple(getattr(splits[0], "hosts", ())) if splits else (),
                weight=sum(map(size_of, splits)),
                cap=cap,
                scan_id=self.id,
            )

        return [partition(splits) for splits in source.pack(self.splits) or [[]]]

    def findings(self, runner: Runner) -> list[Any]:
        """List what the source's reads have reported, in source order."""
        own = (receipt for _, each, receipt in runner.finished if each.scan_id == self.id)
        return [finding for receipt in own for finding in receipt.findings]


def size_of(split: Any) -> float:
    """Return a split's bytes or rows, where it tells them."""
    return getattr(split, "length", None) or getattr(split, "estimated_rows", None) or 0
