"""Run tasks on Dask's local threads."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import dask.config
import dask.local
import dask.threaded
from dask.delayed import Delayed
from dask.task_spec import Task as Node
from dask.task_spec import TaskRef

from etl.engine.run import stopping
from etl.engine.run.executor import Call, OnDone


class Threads:
    """The executor that needs no cluster."""

    client = None

    def run(self, calls: Sequence[Call], on_done: OnDone, *, keep: bool) -> list[Any]:
        """Run the calls, first ones first, and return what each gave."""
        lock = threading.Lock()

        def reporting(index: int) -> Callable[..., Any]:
            def call(*values: Any) -> Any:
                given = iter(values)
                needs = (next(given) if isinstance(n, Delayed) else n for n in calls[index].needs)
                result = calls[index].function(*needs)
                with lock:
                    on_done(index, result[1])
                return result

            return call

        # One plain graph: `dask.compute` takes quadratic time in the number of delayed objects.
        graph: dict[Any, Any] = {}
        keys = []
        for index, call in enumerate(calls):
            delayed = [need for need in call.needs if isinstance(need, Delayed)]
            for need in delayed:
                if need.key not in graph:
                    graph.update(need.__dask_graph__())
            # Of tasks that are equal to Dask, the greatest key starts first.
            keys.append(key := f"{len(calls) - index:09d}-{call.key}")
            graph[key] = Node(key, reporting(index), *(TaskRef(need.key) for need in delayed))
        get = dask.local.get_sync if _synchronous() else dask.threaded.get
        return list(get(graph, keys))

    def check_workers(self, probe: Callable[[], object]) -> None:
        """Threads see what the client sees."""

    def rows_in_flight(self, job: str) -> int:
        return stopping.rows_in_flight(job)

    def stop(self, job: str) -> None:
        stopping.stop(job)


def _synchronous() -> bool:
    return dask.config.get("scheduler", None) in ("sync", "synchronous", "single-threaded")
