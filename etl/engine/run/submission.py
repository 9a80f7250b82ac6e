"""Hand one stage's calls to a cluster as it gets through them, and collect their receipts."""

import contextlib
import queue
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import CancelledError
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from dask.task_spec import List
from dask.typing import Key
from distributed import Client, Future, Worker, as_completed
from distributed.protocol.pickle import dumps, loads

from etl.engine.run.backlog import FEW_CALLS, Backlog
from etl.engine.run.bundle import Bundle, alone, finished_before, receipts_of
from etl.engine.run.executor import Call, Member, OnDone, graph_before, reference
from etl.engine.run.locality import addresses
from etl.engine.run.partition import Cap, Receipt

# The scheduler knows of few bundles at a time, so that later ones are sized by the earlier.
_LEAST_IN_FLIGHT, _IN_FLIGHT_PER_THREAD = 64, 4
_RECOUNT_SECONDS = 2.0  # Workers come and go.


class Submission:
    """One run of a stage's calls."""

    def __init__(
        self, client: Client, job: str, calls: Sequence[Call], on_done: OnDone, *, keep: bool
    ) -> None:
        self._client, self._job, self._calls = client, job, calls
        self._on_done, self._keep = on_done, keep
        self._handles: list[Any] = [None] * len(calls)
        self._kept: list[Future[Any]] = []
        self._watched: dict[Future[Any], list[int]] = {}
        self._completed = as_completed(loop=client.loop)
        self._in_flight: Counter[Cap | None] = Counter()
        self._threads, self._hosts, self._counted = 1, set[str](), -_RECOUNT_SECONDS
        self._in_graph: list[int] = []
        by_cap: defaultdict[Cap | None, list[int]] = defaultdict(list)
        for index, call in enumerate(calls):
            (self._in_graph if call.delayed else by_cap[call.cap]).append(index)
        self._backlogs = {cap: Backlog(calls, indexes) for cap, indexes in by_cap.items()}

    def run(self) -> list[Any]:
        try:
            self._submit_graph()
            self._submit_more()
            while self._watched:
                self._collect()
                self._submit_more()
        except BaseException:
            with contextlib.suppress(OSError, RuntimeError, CancelledError):
                self._client.cancel(list({*self._watched, *self._kept}))
            raise
        return self._handles

    def _submit_graph(self) -> None:
        """Submit calls that build on delayed objects as one graph, in which they share tasks."""
        if calls := [self._calls[index] for index in self._in_graph]:
            own = {c.key: c.as_task(c.key, partial(alone, c.function)) for c in calls}
            futures = self._client.get(graph_before(calls) | own, list(own), sync=False)
            for index, future in zip(self._in_graph, futures, strict=True):
                self._watch(future, [index])

    def _submit_more(self) -> None:
        """Under a cap, a call goes only when another has ended, so no thread waits for it."""
        is_large = len(self._calls) > FEW_CALLS
        if is_large and time.monotonic() > self._counted + _RECOUNT_SECONDS:
            self._count_workers()
        window = max(_LEAST_IN_FLIGHT, _IN_FLIGHT_PER_THREAD * self._threads)
        for cap, backlog in self._backlogs.items():
            most = cap.size if cap else window if is_large else FEW_CALLS
            while backlog and self._in_flight[cap] < most:
                self._submit(backlog.take(min(self._threads, most), self._hosts))
                self._in_flight[cap] += 1

    def _count_workers(self) -> None:
        threads = self._client.nthreads()
        self._threads, self._counted = max(1, sum(threads.values())), time.monotonic()
        self._hosts = {urlsplit(address).hostname or "" for address in threads}

    def _submit(self, indexes: list[int]) -> None:
        calls = [self._calls[index] for index in indexes]
        hosts = set.intersection(*(set(addresses(call.hosts)) for call in calls))
        future = self._client.submit(
            Bundle.of(self._job, calls, keep=self._keep),
            *(List(*map(reference, call.needs)) if call.needs else None for call in calls),
            key=calls[0].key,
            priority=-indexes[0],
            workers=sorted(hosts) or None,
            allow_other_workers=bool(hosts),
        )
        self._watch(future, indexes)

    def _watch(self, future: Future[Any], indexes: list[int]) -> None:
        self._watched[future] = indexes
        if self._keep:
            self._kept.append(future)
            for position, index in enumerate(indexes):
                self._handles[index] = Member(future, position, is_alone=len(indexes) == 1)
        self._completed.add(future)

    def _collect(self) -> None:
        """Report the tasks that have ended, and only then raise for one that failed."""
        try:  # `next_batch` cannot wait for a while only.
            ended = [self._completed.queue.get(timeout=_RECOUNT_SECONDS)]
        except queue.Empty:
            return
        ended += self._completed.next_batch(block=False)
        found = self._receipts([future for future in ended if future.status == "finished"])
        for future in sorted(ended, key=lambda each: each.key not in found):
            indexes = self._watched.pop(future)
            try:
                receipts = found.get(future.key) or self._wait_for_receipts(future)
            except Exception as error:
                self._report(indexes, finished_before(error))
                raise
            self._report(indexes, receipts)
            if not (call := self._calls[indexes[0]]).delayed:
                self._backlogs[call.cap].finished(indexes, receipts)
                self._in_flight[call.cap] -= 1

    def _receipts(self, finished: Sequence[Future[Any]]) -> dict[Key, list[Receipt]]:
        """Fetch the receipts of finished tasks, leaving out those whose worker has just gone."""
        if not (self._keep and finished):
            results = zip(finished, self._client.gather(finished), strict=True)
            return {future.key: receipts_of(result) for future, result in results}
        # A task that picked out the receipts would take the place of its worker's next one.
        holders = self._client.who_has(finished)
        workers = list({each[0] for each in holders.values() if each})
        answers = self._client.run(
            _held_receipts, list(holders), workers=workers, on_error="ignore"
        )
        return {key: receipts for own in answers.values() for key, receipts in loads(own).items()}

    def _wait_for_receipts(self, future: Future[Any]) -> list[Receipt]:
        """Raise a task's fault, or wait while Dask computes a lost result again."""
        if future.status in ("error", "cancelled"):
            future.result()
        key = f"receipt-{future.key}"
        receipts: list[Receipt] = self._client.submit(receipts_of, future, key=key).result()
        return receipts

    def _report(self, indexes: Sequence[int], receipts: Sequence[Receipt]) -> None:
        for index, receipt in zip(indexes, receipts, strict=False):
            self._on_done(index, receipt)


def _held_receipts(keys: Sequence[Key], dask_worker: Worker) -> bytes:
    held: Mapping[Key, Any] = dask_worker.data
    return bytes(dumps({key: receipts_of(held[key]) for key in keys if key in held}))
