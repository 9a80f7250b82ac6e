"""One hdfs-native client per cluster and process, and calls to it that cannot hang."""

import atexit
import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from functools import partial
from typing import TypeVar

from hdfs_native import Client

from etl.errors import EtlError, TransientError
from etl.storage.hdfs.faults import PanicError, translate
from etl.storage.hdfs.settings import KERBEROS_OPTIONS, Cluster, login_name

CONNECT_SECONDS = 12.0
NAMENODE_SECONDS = 20.0
DATANODE_SECONDS = 200.0  # Long enough for the client to give up on three DataNodes by itself.
# After a silence, calls fail at once for this long, so that cleaning up does not wait all over.
REST_SECONDS = 3.0
EXIT_SECONDS = 1.0

T = TypeVar("T")


class Connection:
    """The way to one cluster, as one user. It connects at first use, and again after a silence."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self._lock = threading.Lock()
        self._client: Client | None = None
        self._rest_until = 0.0

    def call(self, doing: str, action: Callable[[Client], T]) -> T:
        """Ask the NameNode. A change that gets no answer may still have been made."""
        client = self._connected(doing)
        return self.run(doing, lambda: action(client), NAMENODE_SECONDS)

    def run(self, doing: str, action: Callable[[], T], seconds: float) -> T:
        with _process.acting_as(self.cluster.user):
            return self.finish(doing, in_background(action), seconds)

    def finish(self, doing: str, future: Future[T], seconds: float) -> T:
        if not wait([future], seconds).done:
            self._client = None
            raise self._silence(doing)
        if error := future.exception():
            raise translate(error, doing, self.cluster) from None
        return future.result()

    def _connected(self, doing: str) -> Client:
        with self._lock:
            if client := self._client:
                return client
            if time.monotonic() < self._rest_until:
                raise self._unreachable(doing, "no answer")
            with _process.acting_as(self.cluster.user):
                self._client = client = self._connect(doing)
            return client

    def _connect(self, doing: str) -> Client:
        # The client fails over from a NameNode that refuses, but not from one that is silent.
        turns = len(self.cluster.namenodes()) or 1
        for turn in range(turns):
            future = in_background(partial(_open, self.cluster, turn))
            if wait([future], CONNECT_SECONDS / turns).done:
                if isinstance(error := future.exception(), OSError | PanicError):
                    raise self._unreachable(doing, str(error))
                return self.finish(doing, future, 0)
        raise self._silence(doing)

    def _silence(self, doing: str) -> EtlError:
        self._rest_until = time.monotonic() + REST_SECONDS
        return self._unreachable(doing, "no answer")

    def _unreachable(self, doing: str, why: str) -> EtlError:
        return TransientError(
            f"Cannot {doing}: the NameNode at {self.cluster.address} cannot be reached ({why}). "
            "Check that it is up, and that the URL has its RPC port (often 8020), not its web port."
            + ("" if self.cluster.kerberos else " If it uses Kerberos, set HADOOP_CONF_DIR.")
        )


def connection(cluster: Cluster) -> Connection:
    return _process.connections.setdefault(cluster, Connection(cluster))


def in_background(action: Callable[[], T]) -> Future[T]:
    """Start a call that cannot be interrupted, on a thread that cannot hold up the exit."""
    future: Future[T] = Future()

    def work() -> None:
        try:
            future.set_result(action())
        except Exception as error:
            future.set_exception(error)
        except BaseException as panic:
            future.set_exception(PanicError(str(panic)))

    threading.Thread(target=work, name=__name__, daemon=True).start()
    return future


def _open(cluster: Cluster, turn: int) -> Client:
    ids = cluster.namenodes()
    config = dict(cluster.settings) | {
        # The defaults would try a NameNode that is down for minutes.
        "dfs.client.failover.max.attempts": str(4 * len(ids) or 1),
        "dfs.client.failover.sleep.base.millis": "250",
        "dfs.client.failover.sleep.max.millis": "1000",
    }
    if ids:
        config[f"dfs.ha.namenodes.{cluster.address}"] = ",".join(ids[turn:] + ids[:turn])
        config["dfs.client.failover.random.order"] = "false"
        config[f"dfs.client.failover.random.order.{cluster.address}"] = "false"
    kerberos = {name: config.pop(name, None) for name in KERBEROS_OPTIONS}
    client = Client(f"hdfs://{cluster.address}", config, os.devnull, **kerberos)
    with suppress(FileNotFoundError):
        client.get_file_info("/")
    return client


class _Process:
    """The clients of this process, and the user that they now speak for.

    hdfs-native takes no user name: it reads HADOOP_USER_NAME whenever it connects, which any call
    may do. A worker can serve several users, so calls for different users take turns.
    """

    def __init__(self) -> None:
        self.connections: dict[Cluster, Connection] = {}
        self._changed = threading.Condition()
        self._user = ""
        self._calls = 0

    @contextmanager
    def acting_as(self, user: str) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._calls or self._user == user)
            if not self._calls:
                self._user = user
                self._put(user)
            self._calls += 1
        try:
            yield
        finally:
            with self._changed:
                self._calls -= 1
                if not self._calls:
                    self._put(os.environ.get("HADOOP_USER_NAME"))
                    self._changed.notify_all()

    def _put(self, user: str | None) -> None:
        """Change what native code sees, and leave `os.environ` with the process's own user."""
        if self._user == os.environ.get("HADOOP_USER_NAME", login_name()):
            return
        if user is None:
            os.unsetenv("HADOOP_USER_NAME")
        else:
            os.putenv("HADOOP_USER_NAME", user)


@atexit.register
def _let_calls_end() -> None:
    """A call that returns from Rust while Python is shutting down would abort the process."""
    deadline = time.monotonic() + EXIT_SECONDS
    for thread in threading.enumerate():
        if thread.name == __name__:
            thread.join(max(0.0, deadline - time.monotonic()))


def _after_fork() -> None:
    """Start afresh. The parent's clients have lost their threads, and would hang if dropped."""
    global _process
    _inherited.append(_process)
    _process = _Process()


_process = _Process()
_inherited: list[_Process] = []
os.register_at_fork(after_in_child=_after_fork)
