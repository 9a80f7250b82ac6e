"""What runs on a worker as one Dask task: one or more calls, in turn."""

import pickle
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from distributed.protocol.pickle import dumps
from distributed.sizeof import safe_sizeof

from etl.attempt import Attempt
from etl.counters import MAP_INPUT_RECORDS
from etl.engine.run import stopping
from etl.engine.run.caps import place_under
from etl.engine.run.executor import Call
from etl.engine.run.heap import reusing_memory
from etl.engine.run.partition import Cap, Receipt
from etl.engine.shuffle.side import MapOutput

SECONDS = 30.0
"""How long a bundle should take at most. A job that is killed loses so much on each thread."""

BYTES = 2 << 20
"""How large a bundle's results should be at most. Whoever needs one of them fetches them all."""

_FINISHED = "_etl_finished"

Results = list[tuple[Any, Receipt]]


@dataclass(frozen=True, repr=False)
class Bundle:
    """The calls' functions travel as bytes, which the scheduler passes on without loading them.

    Unless its results are to be kept, a bundle stops early once it has outgrown the limits, and
    returns fewer results. One that is kept has to give the same again if its worker is lost.
    """

    job: str
    label: str
    functions: bytes
    keep: bool
    cap: Cap | None

    @staticmethod
    def of(job: str, calls: Sequence[Call], *, keep: bool) -> "Bundle":
        label = repr(calls[0].function) + (f" and {len(calls) - 1} more" if calls[1:] else "")
        functions = dumps([call.function for call in calls])
        # The client holds the cap, but it has no say in when Dask computes a kept result again.
        return Bundle(job, label, functions, keep, calls[0].cap if keep else None)

    def __repr__(self) -> str:
        return self.label

    def __call__(self, *needs: Sequence[Any] | None) -> Results:
        """Take, for each call, the values of its needs if it has any."""
        results: Results = []
        read = Attempt()  # The progress bar finds here the rows whose receipts are held back.
        try:
            with place_under(self.cap), reusing_memory(), stopping.running(self.job, read):
                deadline, nbytes = time.monotonic() + SECONDS, 0
                for function, own in zip(pickle.loads(self.functions), needs, strict=True):
                    payload, receipt = function(*own or ())
                    receipt.nbytes = _bytes_of(payload) + safe_sizeof(receipt.value)
                    if results:
                        _share_schema(receipt, results[-1][1])
                    results.append((payload, receipt))
                    read.counters[MAP_INPUT_RECORDS] += receipt.counters[MAP_INPUT_RECORDS]
                    nbytes += receipt.nbytes
                    if not self.keep and (time.monotonic() > deadline or nbytes > BYTES):
                        break
        except Exception as error:
            if results and not self.keep:
                vars(error)[_FINISHED] = receipts_of(results)
            raise
        return results


def alone(function: Callable[..., tuple[Any, Receipt]], *needs: Any) -> Results:
    """Give a call that is part of a larger graph the result of a bundle."""
    return [function(*needs)]


def receipts_of(results: Results) -> list[Receipt]:
    return [receipt for _, receipt in results]


def finished_before(error: BaseException) -> list[Receipt]:
    """Take from the fault of a bundle the receipts of its earlier calls, which a resume can use."""
    receipts: list[Receipt] = vars(error).pop(_FINISHED, [])
    return receipts


def _bytes_of(payload: Any) -> int:
    """Runs on disk count in full, as they move with the rest."""
    if isinstance(payload, MapOutput):
        return sum(run.nbytes for run in payload.runs)
    if isinstance(payload, tuple | dict):  # A payload with asides.
        return sum(map(_bytes_of, payload.values() if isinstance(payload, dict) else payload))
    return int(safe_sizeof(payload))


def _share_schema(receipt: Receipt, earlier: Receipt) -> None:
    """Have an equal schema pickled once, and held once by the client."""
    if receipt.schema and earlier.schema and receipt.schema.equals(earlier.schema, True):
        receipt.schema = earlier.schema
