"""Whose a run's staging is, as its name says, and whether that job may be alive.

What is concluded from it decides only whom to wait for and what to clear. A job that is taken for
dead by mistake tries again or fails, and never spoils an output.
"""

import functools
import os
import re
import socket
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from etl.source import digest

EXCLUSIVE = "exclusive"
"""In place of a job's digest: it cannot run beside any other."""
VISITOR = "visitor"
"""In place of a job's digest: it never commits, so it is nobody's rival."""

_LONGEST_LIFE = 7 * 24 * 3600  # seconds
_NAME = re.compile(r"(\d{12}-[0-9a-f]{16})(?:-(\w+)-(\d+)-(\w+)-(\d+))?(?:\.\d+)?")

_running: set[str] = set()


@dataclass(frozen=True)
class Owner:
    """One run of a `job`. A later run has a higher `id`, and one that has ended has the `pid` 0.

    The first release put only the `id` in a name.
    """

    id: str
    job: str = EXCLUSIVE
    started: int = 0
    machine: str = ""
    pid: int = 0

    @classmethod
    def begin(cls, job: str, earlier: list["Owner"]) -> "Owner":
        number = max((int(each.id.partition("-")[0]) for each in earlier), default=0) + 1
        id = f"{number:012d}-{uuid.uuid4().hex[:16]}"
        _running.add(id)
        return cls(id, job, int(time.time()), _this_machine(), os.getpid())

    @classmethod
    def of(cls, name: str) -> "Owner | None":
        """Read a folder's name. Those that a run took from others have a number after its own."""
        if not (found := _NAME.fullmatch(name)):
            return None
        id, job, started, machine, pid = found.groups()
        return cls(id, job, int(started), machine, int(pid)) if job else cls(id)

    @property
    def name(self) -> str:
        return f"{self.id}-{self.job}-{self.started}-{self.machine}-{self.pid}"

    def end(self) -> "Owner":
        """Return this run as one that is over, as this process knows it to be from now on."""
        _running.discard(self.id)
        return replace(self, pid=0)

    @property
    def has_expired(self) -> bool:
        return time.time() - self.started > _LONGEST_LIFE

    @property
    def is_dead(self) -> bool:
        """Whether the run is known to be over. Of one on another machine, little is known."""
        if not self.pid or self.machine != _this_machine():
            return not self.pid
        return self.id not in _running if self.pid == os.getpid() else _has_exited(self.pid)


def _has_exited(pid: int) -> bool:
    import psutil  # A job that meets no other does not pay for this.

    with suppress(psutil.Error):
        return bool(psutil.Process(pid).status() == psutil.STATUS_ZOMBIE)
    return not psutil.pid_exists(pid)


@functools.cache
def _this_machine() -> str:
    """Digest what processes share if their ids mean the same. Containers differ in the last."""
    facts = [socket.gethostname()]
    with suppress(OSError):
        facts += [Path("/proc/sys/kernel/random/boot_id").read_text()]
        facts += [os.readlink("/proc/self/ns/pid")]
    return digest(facts)[:12]
