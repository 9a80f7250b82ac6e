"""The nodes of a check. They watch rows pass, and judge once every task has reported.

What can be judged row by row is a step, `Rules`, just before them.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa

from etl.counters import REJECTED_RECORDS
from etl.engine.plan.grouped import Grouped
from etl.engine.plan.query import Node, Query
from etl.engine.plan.tallies import Count, KeepKeys, Tally
from etl.engine.run.partition import Partition, Receipt
from etl.engine.run.runner import Runner
from etl.engine.shuffle.graph import shuffle
from etl.engine.shuffle.side import Side, kept_rows, map_side
from etl.engine.shuffle.spool import Spool
from etl.errors import EtlError, UsageError
from etl.ops import rows, unique
from etl.ops.partitioner import Partitioner
from etl.ops.run import Run
from etl.ops.steps.rules import MOST_SHOWN, Rules
from etl.ops.steps.step import Demand, TypedStep
from etl.ops.steps.take import Take

_STAGE = "check"
_REDUCER_BYTES = 16 << 20  # Numbering bare keys takes several times their size.


def checked(query: Query, rules: Rules) -> Query:
    """Return a query with the same rows, which fails if they breach a rule."""
    needs_keys = rules.unique and not _is_grouped_by(query, set(rules.unique))
    query = Query(Checked(rules, inputs=(query.then(rules),)))
    return Query(Unique(rules, inputs=(query,))) if needs_keys else query


def _is_grouped_by(query: Query, names: set[str]) -> bool:
    """Whether the rows come from a groupby's `agg` whose keys are all among some columns."""
    for step in reversed(query.steps):
        if not isinstance(step, TypedStep) or step.repeats:
            return False
        names = {origin for origin in map(step.origin, names) if origin is not None}
    node = query.node
    if isinstance(node, _Watcher):
        return _is_grouped_by(node.inputs[0], names)
    if not isinstance(node, Grouped) or node.grouping.measures is None:
        return False
    return names.issuperset(node.grouping.keys)


@dataclass(frozen=True, eq=False)
class _Watcher(Node):
    """Passes on the rows of its one input, and is no part of the query that a user is shown."""

    def outline(self) -> list[str]:
        return self.inputs[0].outline()

    def schema(self) -> pa.Schema | None:
        return self.inputs[0].schema()

    def fingerprint(self) -> Any:
        return type(self).__name__

    def pushed_down(self, demand: Demand | None) -> Node:
        return self.with_inputs(lambda query: query.pushed_down(demand))


def _refuse_lazy(rule: str) -> UsageError:
    return UsageError(
        f"to_dask and to_delayed cannot check {rule}=, as Dask may compute any part of the rows "
        "by itself. Put the check after from_dask, or write the rows first."
    )


@dataclass(frozen=True, eq=False)
class Checked(_Watcher):
    """Counts rows, for `min_rows` and to be sure that the rules have seen them all."""

    rules: Rules

    def partitions(self, runner: Runner) -> list[Partition]:
        if runner.lazy:
            for rule in ("min_rows", "max_rejected"):
                if getattr(self.rules, rule) is not None:
                    raise _refuse_lazy(rule)
            return self.inputs[0].partitions(runner)
        start = len(runner.finished)
        partitions = self.inputs[0].partitions(runner)
        earlier = [receipt for _, _, receipt in runner.finished[start:]]
        names = runner.tally_names(len(partitions))
        runner.checks.append(partial(self._judge, names, earlier))
        return [
            replace(each, steps=(*each.steps, Count(name)))
            for each, name in zip(partitions, names, strict=True)
        ]

    def _judge(self, names: Sequence[str], earlier: Sequence[Receipt], runner: Runner) -> None:
        own = runner.tallied(names)
        if len(own) < len(names):
            raise EtlError(f"The job ended before {self.rules.describe()} had seen every row.")
        self.rules.judge_counts(
            rows=sum(receipt.tallies[name] for name, receipt in own.items()),
            rejected=sum(each.counters[REJECTED_RECORDS] for each in [*earlier, *own.values()]),
            sources=self.inputs[0].sources,
        )


@dataclass(frozen=True, eq=False)
class Unique(_Watcher):
    """Has each task set its keys aside, and shuffles those alone once the tasks have run."""

    map_only = False

    rules: Rules

    def partitions(self, runner: Runner) -> list[Partition]:
        if runner.lazy:
            raise _refuse_lazy("unique")
        partitions, spool = self.inputs[0].partitions(runner), Spool()
        names = runner.tally_names(len(partitions))
        runner.checks.append(partial(self._judge, names))
        return [
            replace(
                each,
                steps=(*each.steps, KeepKeys(name, self.rules.unique, spool)),
                asides=(*each.asides, name),
            )
            for each, name in zip(partitions, names, strict=True)
        ]

    def _judge(self, names: Sequence[str], runner: Runner) -> None:
        receipts = runner.tallied(names)
        sizes: list[float] = [receipts[name].tallies[name] for name in names]
        side = Side(list(map(runner.asides.pop, names)), sizes, [], rows.join_runs, _all_columns)
        if not any(sizes):
            return
        partitioner = Partitioner(math.ceil(sum(sizes) / _REDUCER_BYTES))
        reduce = partial(unique.repeated, MOST_SHOWN)
        reducers = shuffle(runner, [side], partitioner, reduce, self.rules.describe())
        found = [receipt.value for receipt in runner.run(_STAGE, reducers, pa.concat_tables)]
        if any(map(len, found)):
            raise self.rules.not_unique(pa.concat_tables(filter(len, found)))


@dataclass(frozen=True, eq=False)
class ReadOn(_Watcher):
    """Stands before a limit, and runs each task to its end if a check is watching its rows."""

    map_only = False

    count: int

    def partitions(self, runner: Runner) -> list[Partition]:
        partitions = self.inputs[0].partitions(runner)
        if not any(isinstance(step, Tally) for each in partitions for step in each.steps):
            return partitions
        first = partial(_first_runs, self.count)
        side = map_side(runner, partitions, keys_of=_all_columns, to_runs=first)
        return [
            Partition(_STAGE, each.label, kept_rows, (handle,), reduces=each.reduces)
            for each, handle in zip(partitions, side.handles, strict=True)
        ]


def before_limit(query: Query, count: int) -> Query:
    """Return a query whose checks see all their rows, though only the first `count` are taken."""
    if any(isinstance(each.node, Checked) for each in query.walk()):
        return Query(ReadOn(count, inputs=(query,)))
    return query


def _first_runs(count: int, tables: Iterator[pa.Table]) -> Iterator[Run]:
    yield from rows.to_runs(Take(count).run(tables))
    for _ in tables:
        pass


def _all_columns(table: pa.Table) -> list[pa.ChunkedArray]:
    return list(table.columns)
