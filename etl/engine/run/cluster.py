"""Run tasks on a `distributed` cluster."""

import asyncio
import contextlib
import operator
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from typing import Any

from distributed import Client, Future, KilledWorker, as_completed

from etl import pacing
from etl.engine.run import stopping
from etl.engine.run.executor import Call, OnDone, graph_before
from etl.engine.run.locality import addresses
from etl.engine.run.partition import Cap
from etl.errors import EtlError

_IN_FLIGHT = 4096  # tasks that the scheduler knows of at a time, however many the job has
_INSTALL = "Install the same dask-etl, with the same extras, wherever Dask runs."


class DaskCluster:
    """The executor for the current `distributed.Client`."""

    def __init__(self, client: Client) -> None:
        self.client = client

        def has_package() -> bool:  # nested, so that it is sent whole to a process without it
            from importlib.util import find_spec

            return find_spec("etl") is not None

        with _explained():
            found = client.run(has_package, on_error="ignore")
            found["the scheduler"] = client.run_on_scheduler(has_package)
        if lacking := [name for name, has in found.items() if not has]:
            raise EtlError(f"dask-etl is not installed on {', '.join(lacking)}. {_INSTALL}")

    def run(self, calls: Sequence[Call], on_done: OnDone, *, keep: bool) -> list[Any]:
        """Run the calls, first ones first. With `keep`, return a future of each result."""
        handles: list[Any] = [None] * len(calls)
        watched: dict[Future[Any], int] = {}
        finished = as_completed(loop=self.client.loop)

        def watch(index: int, future: Future[Any]) -> None:
            if keep:
                handles[index] = future
                future = self.client.submit(
                    operator.itemgetter(1), future, key=f"receipt-{future.key}", priority=1
                )
            watched[future] = index
            finished.add(future)

        # A call under a cap is submitted only when another has ended, so no thread waits for it.
        queues: dict[Cap | None, deque[int]] = {}
        in_graph = []
        for index, call in enumerate(calls):
            if call.delayed:
                in_graph.append(index)
            else:
                queues.setdefault(call.cap, deque()).append(index)

        def submit_next(cap: Cap | None) -> None:
            if queues.get(cap):
                index = queues[cap].popleft()
                watch(index, self._submit(calls[index], priority=-index))

        try:
            with _explained():
                futures = self._compute([calls[index] for index in in_graph])
                for index, future in zip(in_graph, futures, strict=True):
                    watch(index, future)
                for cap, queue in queues.items():
                    for _ in range(min(len(queue), cap.size if cap else _IN_FLIGHT)):
                        submit_next(cap)
                for batch in finished.batches():
                    good = [future for future in batch if future.status == "finished"]
                    results = dict(zip(good, self.client.gather(good), strict=True))
                    for future in sorted(batch, key=lambda each: each not in results):
                        result = results[future] if future in results else future.result()
                        index = watched.pop(future)
                        on_done(index, result if keep else result[1])
                        submit_next(calls[index].cap)
        except BaseException:
            with contextlib.suppress(OSError, RuntimeError, CancelledError):
                self.client.cancel([*watched, *(each for each in handles if each is not None)])
            raise
        return handles

    def _submit(self, call: Call, priority: int) -> Any:
        return self.client.submit(
            call.function,
            *call.needs,
            key=call.key,
            priority=priority,
            workers=addresses(call.hosts) or None,
            allow_other_workers=bool(call.hosts),
        )

    def _compute(self, calls: Sequence[Call]) -> Any:
        """Submit calls that build on delayed objects as one graph, in which they share tasks."""
        own = {call.key: call.as_task(call.key, call.function) for call in calls}
        return self.client.get(graph_before(calls) | own, list(own), sync=False) if own else []

    def derive(self, handle: Any, function: Callable[[Any], Any]) -> Any:
        return self.client.submit(function, handle, key=f"part-{uuid.uuid4().hex}", priority=1)

    def check_workers(self, probe: Callable[[], object]) -> None:
        with _explained():
            faults = self.client.run(_fault_of, probe, on_error="ignore")
        for worker, fault in faults.items():
            if fault:
                raise EtlError(f"On the worker {worker}: {fault}")

    def rows_in_flight(self, job: str) -> int:
        with contextlib.suppress(Exception):  # only the progress bar asks
            rows = self.client.run(stopping.rows_in_flight, job, on_error="ignore")
            return sum(rows.values())
        return 0

    def reserve(self, name: str, seconds: float) -> float:
        return float(self.client.run_on_scheduler(pacing.reserve, name, seconds))

    def stop(self, job: str) -> None:
        with contextlib.suppress(Exception):  # the cluster may be what failed
            self.client.run(_stop, job, on_error="ignore", callback_timeout=10)


async def _fault_of(probe: Callable[[], object]) -> str | None:
    try:
        await asyncio.to_thread(probe)
    except EtlError as error:
        return str(error)
    return None


async def _stop(job: str) -> None:
    await asyncio.to_thread(stopping.stop, job)


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except KilledWorker as error:
        raise EtlError(
            f"{error.allowed_failures + 1} workers died while they ran {error.task}. If they ran "
            "out of memory, give them more, or fewer threads."
        ) from None
    except CancelledError as error:
        raise EtlError(f"The cluster gave up the job: {error}") from None
    except ModuleNotFoundError as error:
        if error.name == "etl":
            raise EtlError(f"A worker that joined has no dask-etl. {_INSTALL}") from None
        raise
