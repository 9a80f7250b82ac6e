"""One hdfs-native client per HDFS and process, and calls to it that cannot hang."""

import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from typing import TypeVar

from hdfs_native import Client

from etl.errors import EtlError, TransientError
from etl.storage.hdfs.background import in_background
from etl.storage.hdfs.faults import PanicError, translate
from etl.storage.hdfs.settings import KERBEROS_OPTIONS, NameService
from etl.storage.hdfs.user import acting_as

CONNECT_SECONDS = 12.0
NAMENODE_SECONDS = 20.0
DATANODE_SECONDS = 200.0  # Long enough for the client to give up on three DataNodes by itself.
# After a time-out, calls fail at once for this long, so that cleaning up does not wait all over.
FAIL_FAST_SECONDS = 3.0

T = TypeVar("T")


class Connection:
    """The way to one HDFS, as one user. It connects at first use, and again after a time-out."""

    def __init__(self, service: NameService) -> None:
        self.service = service
        self._lock = threading.Lock()
        self._client: Client | None = None
        self._fail_fast_until = 0.0

    def call(self, doing: str, action: Callable[[Client], T]) -> T:
        """Ask the NameNode. A change that gets no answer may still have been made."""
        client = self._connected(doing)
        return self.run(doing, lambda: action(client), NAMENODE_SECONDS)

    def run(self, doing: str, action: Callable[[], T], seconds: float) -> T:
        with acting_as(self.service.user):
            return self.finish(doing, in_background(action), seconds)

    def finish(self, doing: str, future: Future[T], seconds: float) -> T:
        if not wait([future], seconds).done:
            self._client = None
            raise self._timed_out(doing)
        if error := future.exception():
            raise translate(error, doing, self.service) from None
        return future.result()

    def _connected(self, doing: str) -> Client:
        with self._lock:
            if client := self._client:
                return client
            if time.monotonic() < self._fail_fast_until:
                raise self._unreachable(doing, "no answer")
            with acting_as(self.service.user):
                self._client = client = self._connect(doing)
            return client

    def _connect(self, doing: str) -> Client:
        # The client fails over from a NameNode that refuses, but not from one that is silent.
        turns = len(self.service.namenodes()) or 1
        for turn in range(turns):
            future = in_background(partial(_open, self.service, turn))
            if wait([future], CONNECT_SECONDS / turns).done:
                if isinstance(error := future.exception(), OSError | PanicError):
                    raise self._unreachable(doing, str(error))
                return self.finish(doing, future, 0)
        raise self._timed_out(doing)

    def _timed_out(self, doing: str) -> EtlError:
        self._fail_fast_until = time.monotonic() + FAIL_FAST_SECONDS
        return self._unreachable(doing, "no answer")

    def _unreachable(self, doing: str, why: str) -> EtlError:
        return TransientError(
            f"Cannot {doing}: the NameNode at {self.service.address} cannot be reached ({why}). "
            "Check that it is up, and that the URL has its RPC port (often 8020), not its web port."
            + ("" if self.service.kerberos else " If it uses Kerberos, set HADOOP_CONF_DIR.")
        )


def connection(service: NameService) -> Connection:
    return _connections.setdefault(service, Connection(service))


def _open(service: NameService, turn: int) -> Client:
    ids = service.namenodes()
    config = dict(service.settings) | {
        # The defaults would try a NameNode that is down for minutes.
        "dfs.client.failover.max.attempts": str(4 * len(ids) or 1),
        "dfs.client.failover.sleep.base.millis": "250",
        "dfs.client.failover.sleep.max.millis": "1000",
    }
    if ids:
        config[f"dfs.ha.namenodes.{service.address}"] = ",".join(ids[turn:] + ids[:turn])
        config["dfs.client.failover.random.order"] = "false"
        config[f"dfs.client.failover.random.order.{service.address}"] = "false"
    kerberos = {name: config.pop(name, None) for name in KERBEROS_OPTIONS}
    client = Client(f"hdfs://{service.address}", config, os.devnull, **kerberos)
    with suppress(FileNotFoundError):
        client.get_file_info("/")
    return client


def _after_fork() -> None:
    """Start afresh. The parent's clients have lost their threads, and would hang if dropped."""
    _inherited.extend(_connections.values())
    _connections.clear()


_connections: dict[NameService, Connection] = {}
_inherited: list[Connection] = []
os.register_at_fork(after_in_child=_after_fork)
