"""What the runner asks of an executor."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from dask.delayed import Delayed
from dask.task_spec import DataNode, Task, TaskRef

from etl.engine.run.partition import Cap

OnDone = Callable[[int, Any], None]
"""Is told, one call at a time, which call finished and the second item of its result."""


@dataclass(frozen=True)
class Call:
    """A task. `function` takes the values of `needs` and returns a payload and a receipt."""

    key: str
    function: Callable[..., tuple[Any, Any]]
    needs: tuple[Any, ...] = ()
    hosts: tuple[str, ...] = ()
    cap: Cap | None = None

    @property
    def delayed(self) -> list[Delayed]:
        """Those of the `needs` that have yet to be computed."""
        return [need for need in self.needs if isinstance(need, Delayed)]

    def as_task(self, key: str, function: Callable[..., Any]) -> Task:
        return Task(key, function, *map(reference, self.needs))


@dataclass(frozen=True, slots=True)
class Member:
    """Stands for one of the results in the future of a `bundle`, or for `functions` of that."""

    bundle: TaskRef
    position: int
    is_alone: bool
    functions: tuple[Callable[[Any], Any], ...] = ()


def _pick(results: Sequence[Any], position: int, *functions: Callable[[Any], Any]) -> Any:
    result = results[position]
    for function in functions:
        result = function(result)
    return result


def reference(need: Any) -> Any:
    """Name an earlier result in a graph. A future is such a name already."""
    if isinstance(need, Delayed):
        return TaskRef(need.key)
    if isinstance(need, Member):
        return Task(None, _pick, need.bundle, need.position, *need.functions)
    return need if isinstance(need, TaskRef) else DataNode(None, need)


def graph_before(calls: Iterable[Call]) -> dict[Any, Any]:
    """Join the graphs that the calls need. `dask.compute` would take quadratic time for that."""
    graph: dict[Any, Any] = {}
    for need in (need for call in calls for need in call.delayed):
        if need.key not in graph:
            graph.update(need.__dask_graph__())
    return graph


class Executor(Protocol):
    """Dask's threads, or a `distributed` cluster."""

    @property
    def client(self) -> Any:
        """The `distributed.Client`, or None."""

    def run(self, job: str, calls: Sequence[Call], on_done: OnDone, *, keep: bool) -> list[Any]:
        """Run the calls, first ones first. With `keep`, return a handle to each result."""

    def derive(self, handle: Any, function: Callable[[Any], Any]) -> Any:
        """Return a handle to a function of a kept result, which stays where that is."""

    def check_workers(self, probe: Callable[[], object]) -> None:
        """Raise if `probe` raises `EtlError` on any worker."""

    def rows_in_flight(self, job: str) -> int:
        """Count the rows that the job's running tasks have read."""

    def reserve(self, name: str, seconds: float) -> float:
        """Book time under a rate limit where the tasks do, for a read on the client."""

    def stop(self, job: str) -> None:
        """End the job's running tasks."""
