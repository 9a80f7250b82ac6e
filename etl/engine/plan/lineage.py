"""Follow the columns of a source through a job's steps, to the key of a merge."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from etl.engine.plan.query import Query
from etl.incremental import Incremental, Lineage
from etl.ops.steps.chain import Step
from etl.ops.steps.columns import Rename
from etl.ops.steps.expressions import WithColumns
from etl.ops.steps.step import Traceable
from etl.source import Source


@dataclass(frozen=True)
class Branch:
    """A source and the steps between it and the output, each with the query that it follows."""

    source: Source[Any]
    steps: tuple[tuple[Step | Traceable, Query], ...]


def branches(query: Query) -> Iterator[Branch]:
    """Yield a branch for each source, in source order."""
    node = query.node
    own = tuple((step, Query(node, query.steps[:i])) for i, step in enumerate(query.steps))
    if not node.inputs:
        yield from (Branch(source, own) for source in query.sources)
    for number, each in enumerate(node.inputs):
        passage = node.passage(number)
        through = () if passage is None else ((passage, each),)
        for branch in branches(each):
            yield Branch(branch.source, (*branch.steps, *through, *own))


def lineages(
    query: Query, key: tuple[str, ...], *, merged: bool, rekeys: bool, shared: bool
) -> list[Lineage]:
    """Return the lineage of each incremental source of a merge.

    The output is `merged` if its last job was a merge, and `shared` if several sources have left
    bookmarks in it. `rekeys` says that a function has changed a key in an earlier run.
    """
    incremental = [each for each in branches(query) if isinstance(each.source, Incremental)]
    found = [_trace(each, query, key) for each in incremental]
    leaves = len(query.driving_leaves)
    mixed = leaves > len(found)
    # Functions are checked against the keys that the whole job read, so each source must list its.
    opaque = any(each.opaque for each in found)

    def is_traceable(lineage: Lineage) -> bool:
        if not lineage.source_key or (opaque and (rekeys or mixed)):
            return False
        # A function may make several rows of one. Part of the key finds them all, but it would also
        # find the rows of another source.
        return lineage.known_key == key or (opaque and leaves == 1 and not shared)

    found = [
        replace(each, drops=each.drops or opaque, traceable=is_traceable(each), rekeys=rekeys)
        for each in found
    ]
    # A plain source brings all its rows each time, and they must meet all their rivals for a key.
    # An untraced merge can be checked only if all its sources are read whole. And where one source
    # drops a key that another keeps, the other has to bring it again.
    untraced = any(each.drops and not each.traceable for each in found)
    disputed = any(each.drops for each in found) and not _agree(incremental, found)
    afresh = not merged or mixed or (leaves > 1 and (untraced or disputed))
    return [replace(each, afresh=afresh, alone=leaves == 1) for each in found]


def _agree(incremental: list[Branch], found: list[Lineage]) -> bool:
    """Whether all branches have the same steps, or constants keep their keys apart."""
    steps = [
        [(step.describe(), getattr(step, "function", None)) for step, _ in branch.steps]
        for branch in incremental
    ]
    constants = [each.constants for each in found]
    return all(each == steps[0] for each in steps) or all(
        any(one[name] != other[name] for name in one.keys() & other.keys())
        for one, other in itertools.combinations(constants, 2)
    )


def _trace(branch: Branch, query: Query, key: tuple[str, ...]) -> Lineage:
    steps, columns = [step for step, _ in branch.steps], branch.source.schema.names
    typed = [step for step in steps if isinstance(step, Traceable)]
    origins = {name: _origin(name, typed) for name in [*_names(branch, query), *key]}
    copies = {name: origin for name, origin in origins.items() if origin in columns and origin}
    constants = {name: each for name in key if (each := _constant(name, typed)) is not None}
    inputs = None if len(typed) < len(steps) else _inputs(set(key) - set(copies), branch)
    opaque = inputs is None
    drops = opaque or any(step.drops for step in typed)
    used = frozenset(columns if inputs is None else inputs)
    return Lineage(key, copies, constants, used, drops, opaque)


def _names(branch: Branch, query: Query) -> Iterator[str]:
    """List the names that a source's columns may have in the output."""
    yield from branch.source.schema.names
    for step, _ in branch.steps:
        if isinstance(step, WithColumns):
            yield from step.columns
        elif isinstance(step, Rename):
            yield from step.names.values()
    yield from (query.schema() or pa.schema([])).names


def _origin(name: str, steps: list[Traceable]) -> str | None:
    """Return the name that a column had before the steps, unless they computed it."""
    for step in reversed(steps):
        if (earlier := step.origin(name)) is None:
            return None
        name = earlier
    return name


def _constant(name: str, steps: list[Traceable]) -> pa.Scalar | None:
    """Return the one value that the steps give a column, if it depends on nothing."""
    for step in reversed(steps):
        if (earlier := step.origin(name)) is None:
            one_row = pa.Table.from_arrays([pa.nulls(1)], [""])
            if isinstance(step, WithColumns) and step.inputs_of(name, one_row.schema) == set():
                return WithColumns({name: step.columns[name]}).apply(one_row)[name][0]
            return None
        name = earlier
    return None


def _inputs(names: set[str], branch: Branch) -> set[str] | None:
    """Name the source's columns that decide some output columns. None says that more does."""
    for step, before in reversed(branch.steps):
        assert isinstance(step, Traceable)
        found = [step.inputs_of(name, before.schema()) for name in names]
        if None in found:
            return None
        names = set().union(*filter(None, found))
    return names
