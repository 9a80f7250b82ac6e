"""The checkout's servers, handled together."""

import fcntl
import shlex
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.services import ROOT
from tests.services.hdfs import Hdfs
from tests.services.iceberg_rest import IcebergRest
from tests.services.jvm_server import JvmServer
from tests.services.mariadb import MariaDb
from tests.services.metastore import Metastore2, Metastore4
from tests.services.mysql import MySql
from tests.services.pgbouncer import PgBouncer
from tests.services.postgres import Postgres, Postgres18, Standby
from tests.services.s3 import S3
from tests.services.spark import SparkServer

Server = Postgres | MariaDb | MySql | PgBouncer | Hdfs | S3 | JvmServer

_POSTGRES18 = Postgres18(ROOT / "postgres18")
_S3 = S3(ROOT / "s3")
SERVERS: dict[str, Server] = {
    "postgres": Postgres(ROOT / "postgres"),
    "mariadb": MariaDb(ROOT / "mariadb"),
    "hdfs": Hdfs(ROOT / "hdfs"),
    "mysql8": MySql(ROOT / "mysql8"),
    "postgres18": _POSTGRES18,
    "standby": Standby(ROOT / "standby", _POSTGRES18),
    "pgbouncer": PgBouncer(ROOT / "pgbouncer", _POSTGRES18),
    "s3": _S3,
    "metastore": Metastore2(ROOT / "metastore", _S3),
    "metastore4": Metastore4(ROOT / "metastore4", _S3),
    "iceberg-rest": IcebergRest(ROOT / "iceberg-rest", _S3),
    "spark": SparkServer(ROOT / "spark", _S3),
}


def start(servers: Sequence[Server]) -> None:
    """Start each server whose programs are installed, and name the others."""
    for server in servers:
        if not server.installed():
            print(f"{server.title} is not installed: {server.install}.")
    installed = [server for server in servers if server.installed()]
    followers = [server for server in installed if hasattr(server, "primary")]
    leaders = {getattr(server, "primary", server) for server in installed}
    with _changing(), ThreadPoolExecutor() as pool:
        list(pool.map(_start, [server for server in leaders if server.installed()]))
        list(pool.map(_start, followers))


def stop(servers: Sequence[Server]) -> None:
    with _changing():
        for server in reversed(servers):
            was_running = server.running()
            server.stop()
            if was_running:
                print(f"{server.title} is stopped.")


def environment() -> dict[str, str]:
    """Return the variables that lead to the servers now running."""
    running = [server for server in SERVERS.values() if server.running()]
    return {name: value for server in running for name, value in server.environment().items()}


@contextmanager
def borrowed(servers: Sequence[Server]) -> Iterator[dict[str, str]]:
    """Have the servers up for a while, then stop those that were not up before."""
    down = [server for server in servers if not server.running()]
    try:
        start(servers)
        yield environment()
    finally:
        stop(down)


def _start(server: Server) -> None:
    if not server.running():
        print(f"Starting {server.title} ...\n", end="", flush=True)
    server.start()
    print(f"{server.title} is up.\n", end="", flush=True)


@contextmanager
def _changing() -> Iterator[None]:
    """Let one command at a time change the servers, and keep the env file true."""
    ROOT.mkdir(exist_ok=True)
    with (ROOT / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            yield
        finally:
            lines = [f"export {k}={shlex.quote(v)}\n" for k, v in environment().items()]
            (ROOT / "env").touch(mode=0o600)
            (ROOT / "env").write_text("".join(lines))
