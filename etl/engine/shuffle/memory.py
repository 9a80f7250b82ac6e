"""How much memory a process can spare for rows that would otherwise go to disk."""

import functools
import resource
from contextlib import suppress
from pathlib import Path

from etl.engine.run.caps import current_worker

SHARE = 1 / 4
"""The part of its free memory that a job's rows may take, if they all fit in that."""

_CGROUPS = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")


def worker_limit() -> int:
    """Return the memory limit of the worker that runs this task, or 0 if there is none."""
    worker = current_worker()
    return int((worker and worker.memory_manager.memory_limit) or 0)


def fits(nbytes: float) -> bool:
    return nbytes <= SHARE * free_bytes()


def free_bytes() -> float:
    """Measure what this process can still take, under every limit that it has.

    Dask's own function for that would import `distributed`, which takes long.
    """
    import psutil

    used = psutil.Process().memory_info()
    free = [psutil.virtual_memory().available, *(each - used.rss for each in _cgroup_limits())]
    if limit := worker_limit():
        free.append(limit / 2 - used.rss)  # From 60 percent on, Dask spills.
    for name in (resource.RLIMIT_AS, resource.RLIMIT_DATA):
        if (limit := resource.getrlimit(name)[0]) != resource.RLIM_INFINITY:
            free.append(limit - used.vms)
    return float(max(min(free), 0))


@functools.cache
def _cgroup_limits() -> list[int]:
    """List the limits of a container or a service, and of the groups above it."""
    lines, limits = [], []
    with suppress(OSError):
        lines = _OWN_CGROUPS.read_text().splitlines()
    for line in lines:
        own = Path(line.split(":", 2)[-1].lstrip("/"))
        for group in (own, *own.parents):
            for file in (group / "memory.max", "memory" / group / "memory.limit_in_bytes"):
                with suppress(OSError, ValueError):  # Most are absent, or say "max".
                    limits.append(int((_CGROUPS / file).read_text()))
    return limits
