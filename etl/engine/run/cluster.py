"""Run tasks on a `distributed` cluster."""

import asyncio
import contextlib
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from typing import Any

from distributed import Client, KilledWorker

from etl import pacing
from etl.engine.run import stopping
from etl.engine.run.executor import Call, Member, OnDone, reference
from etl.engine.run.submission import Submission
from etl.errors import EtlError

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

    def run(self, job: str, calls: Sequence[Call], on_done: OnDone, *, keep: bool) -> list[Any]:
        """Run the calls, first ones first. With `keep`, return a handle to each result."""
        with _explained():
            return Submission(self.client, job, calls, on_done, keep=keep).run()

    def derive(self, handle: Any, function: Callable[[Any], Any]) -> Any:
        if isinstance(handle, Member) and not handle.is_alone:  # It is too small to earn a task.
            return replace(handle, functions=(*handle.functions, function))
        key = f"part-{uuid.uuid4().hex}"
        return self.client.submit(function, reference(handle), key=key, priority=1)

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
    except RuntimeError as error:  # Dask's P2P shuffle wraps our errors, as of a full disk.
        if isinstance(error.__cause__, EtlError) and str(error).startswith("P2P"):
            raise error.__cause__ from None
        raise
    except ModuleNotFoundError as error:
        if error.name == "etl":
            raise EtlError(f"A worker that joined has no dask-etl. {_INSTALL}") from None
        raise
