"""The unit of work, and what comes back from it."""

import textwrap
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from etl.ops.steps.chain import TaskStep
from etl.ops.steps.inference import Inference
from etl.ops.steps.step import BroadcastStep


@dataclass(frozen=True)
class Cap:
    """A limit on how many tasks that share `name` run at once."""

    name: str
    size: int


@dataclass(frozen=True, eq=False)
class Partition:
    """One partition: how to get its rows, and the steps that are fused into its task.

    Attributes
    ----------
    name
        Plain words joined by "-", for Dask's dashboard.
    label
        What it reads, for errors.
    read
        Called with the values of `needs`. Yields at least one table, all of one schema. It is
        called again when its task is retried, so it must not use up what it is given.
    needs
        Dask delayed objects, futures, or handles from `Runner.keep`. Those of `read` are followed
        by a handle for each `BroadcastStep`.
    weight
        Heavier partitions start first.
    scan_id
        For a partition that reads a source, the id of its `Scan`.
    asides
        The names under which its steps leave values in `Attempt.asides`, for `Runner.asides`.
    """

    name: str
    label: str
    read: Callable[..., Iterable[pa.Table]] = field(repr=False)
    needs: tuple[Any, ...] = field(default=(), repr=False)
    steps: tuple[TaskStep, ...] = field(default=(), repr=False)
    hosts: tuple[str, ...] = ()
    weight: float = 0
    cap: Cap | None = None
    scan_id: str | None = None
    reduces: bool = False
    asides: tuple[str, ...] = ()

    def then_given(self, step: BroadcastStep, handle: Any) -> "Partition":
        """Add a step, which is given the payload of a task that `Runner.keep` has run."""
        return replace(self, steps=(*self.steps, step), needs=(*self.needs, handle))


@dataclass(slots=True)
class Receipt:
    """What a finished task hands back. A job knows its tasks by these alone.

    `rows` and `schema` describe what left the last step. A `deferred` task failed after a function
    had shown it too few values to tell a column's type. It runs again on what other tasks saw.
    `faults` say why a cluster's task was tried again, for the client's log. `nbytes` is the size
    of its payload and value there.
    """

    value: Any = None
    rows: int = 0
    schema: pa.Schema | None = None
    counters: Counter[str] = field(default_factory=Counter)
    findings: list[Any] = field(default_factory=list)
    attachments: dict[str, bytes] = field(default_factory=dict)
    tallies: dict[str, int] = field(default_factory=dict)
    inference: Inference = field(default_factory=Inference)
    rejects: str | None = None
    deferred: bool = False
    faults: list[str] = field(default_factory=list)
    nbytes: int = 0
    worker: str = ""
    start: float = 0.0
    stop: float = 0.0


def label_of(split: Any) -> str:
    """Describe a split in one short line."""
    if all(hasattr(split, name) for name in ("path", "start", "length")):
        return f"{split.path}, bytes {split.start} to {split.start + split.length}"
    text = getattr(split, "outline", None) or getattr(split, "sql", split)
    return textwrap.shorten(str(text)[:10_000], 1000, placeholder=" ...")
