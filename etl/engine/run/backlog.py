"""Choose which of a stage's waiting calls go to a cluster next, and how many share a Dask task.

The scheduler spends milliseconds on each Dask task, whatever that does. Calls that share one keep
their own retries, parts and receipts.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Collection, Hashable, Sequence

from etl.engine.run import bundle
from etl.engine.run.executor import Call, Member
from etl.engine.run.locality import addresses
from etl.engine.run.partition import Receipt

FEW_CALLS = 256
"""Up to so many calls cost the scheduler too little to be bundled."""

_MOST_CALLS = 128  # in a bundle
_BUNDLES_PER_THREAD = 4  # The waiting calls make at least so many, so all threads end together.


class Backlog:
    """Calls that have yet to be submitted, known by their indexes, first ones first."""

    def __init__(self, calls: Sequence[Call], indexes: Sequence[int]) -> None:
        self._calls = calls
        self._waiting = set(indexes)
        self._in_order = deque(indexes)
        self._most = _MOST_CALLS if len(indexes) > FEW_CALLS else 1
        self._size = 1
        self._given: Counter[str | None] = Counter()
        # Calls can share a bundle if they need the same results, and have a host in common.
        self._alike: defaultdict[Hashable, deque[int]] = defaultdict(deque)
        for index in indexes if self._most > 1 else ():
            needs = _needs_of(calls[index])
            for host in (None, *addresses(calls[index].hosts)):
                self._alike[needs, host].append(index)

    def __len__(self) -> int:
        return len(self._waiting)

    def take(self, threads: int, hosts: Collection[str]) -> list[int]:
        """Take the next bundle, for a cluster of so many threads that has workers on `hosts`."""
        while (first := self._in_order.popleft()) not in self._waiting:
            pass
        size = min(self._size, len(self) // (_BUNDLES_PER_THREAD * threads))
        near = [host for host in addresses(self._calls[first].hosts) if host in hosts]
        host = min(near, key=self._given.__getitem__, default=None)
        alike = self._alike.get((_needs_of(self._calls[first]), host))
        taken = [first]
        self._waiting.remove(first)
        while alike and len(taken) < size:
            if (index := alike.popleft()) in self._waiting:
                self._waiting.remove(index)
                taken.append(index)
        self._given[host] += len(taken)
        return taken

    def finished(self, taken: Sequence[int], receipts: Sequence[Receipt]) -> None:
        """Size the next bundles by one that has ended, and take back the calls that it left out."""
        seconds = sum(receipt.stop - receipt.start for receipt in receipts)
        nbytes = sum(receipt.nbytes for receipt in receipts)
        # Half of the limits is aimed at, so that few bundles stop early.
        used = 2 * max(seconds / bundle.SECONDS, nbytes / bundle.BYTES, 1e-9)
        self._size = max(1, min(int(len(receipts) / used), 2 * self._size, self._most))
        for index in reversed(taken[len(receipts) :]):
            self._waiting.add(index)
            self._in_order.appendleft(index)
            for host in (None, *addresses(self._calls[index].hosts)):
                self._alike[_needs_of(self._calls[index]), host].appendleft(index)


def _needs_of(call: Call) -> tuple[int, ...]:
    return tuple(id(need.bundle if isinstance(need, Member) else need) for need in call.needs)
