"""Run tasks on Dask's local threads."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import dask.config
import dask.local
import dask.threaded

from etl import pacing
from etl.engine.run import stopping
from etl.engine.run.executor import Call, OnDone, graph_before


class Threads:
    """The executor that needs no cluster."""

    client = None

    def run(self, job: str, calls: Sequence[Call], on_done: OnDone, *, keep: bool) -> list[Any]:
        """Run the calls, first ones first, and return what each gave."""
        lock = threading.Lock()

        def reporting(index: int) -> Callable[..., Any]:
            def call(*needs: Any) -> Any:
                result = calls[index].function(*needs)
                with lock:
                    on_done(index, result[1])
                return result

            return call

        graph, keys = graph_before(calls), []
        for index, call in enumerate(calls):
            # Of tasks that are equal to Dask, the greatest key starts first.
            keys.append(key := f"{len(calls) - index:09d}-{call.key}")
            graph[key] = call.as_task(key, reporting(index))
        # The main thread only waits, so that Ctrl-C reaches it. Another can do a lone task itself.
        alone = len(graph) == 1 and threading.current_thread() is not threading.main_thread()
        get = dask.local.get_sync if alone or _synchronous() else dask.threaded.get
        return list(get(graph, keys))

    def derive(self, handle: Any, function: Callable[[Any], Any]) -> Any:
        return function(handle)

    def check_workers(self, probe: Callable[[], object]) -> None:
        """Threads see what the client sees."""

    def rows_in_flight(self, job: str) -> int:
        return stopping.rows_in_flight(job)

    def reserve(self, name: str, seconds: float) -> float:
        return pacing.reserve(name, seconds)

    def stop(self, job: str) -> None:
        stopping.stop(job)


def _synchronous() -> bool:
    return dask.config.get("scheduler", None) in ("sync", "synchronous", "single-threaded")
