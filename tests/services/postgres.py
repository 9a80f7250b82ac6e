"""PostgreSQL, with a superuser and a database both named etl, and a standby of it."""

import os
import shutil
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.services import conda
from tests.services.account import account, owned
from tests.services.daemon import LOOPBACK, DaemonServer, claim_port, password, run, saved_port

SETTINGS = {
    "listen_addresses": LOOPBACK,
    "unix_socket_directories": "",
    "max_connections": 200,
    "shared_buffers": "256MB",
    "max_wal_size": "4GB",
    "fsync": "off",
    "timezone": "UTC",
    "wal_keep_size": "1GB",  # For a standby that falls behind.
}


@dataclass(frozen=True)
class Postgres(DaemonServer):
    """The system's own release, reached through psycopg2."""

    title = "PostgreSQL"
    process = "postgres"
    stop_signal = signal.SIGINT  # SIGTERM would wait for every client to leave.
    install = "`apt-get install postgresql`"
    variable = "ETL_POSTGRES_URL"
    driver = "psycopg2"

    @property
    def port(self) -> int:
        return saved_port(self.folder, "sql")

    @property
    def password(self) -> str:
        return password(self.folder)

    def installed(self) -> bool:
        return _system_programs() is not None

    def programs(self) -> Path:
        return _system_programs()

    def _launch(self) -> None:
        programs, data = self.programs(), owned(self.folder / "data")
        self._prepare(data)
        (data / "postmaster.pid").unlink(missing_ok=True)  # Its pid may be another's by now.
        port = claim_port(self.folder, "sql")
        settings = [f"--{name}={value}" for name, value in SETTINGS.items()]
        self.daemon.start([programs / "postgres", "-D", data, "-p", port, *settings], **account())
        probe = [programs / "pg_isready", "-q", "-U", "etl", "-h", LOOPBACK, "-p", str(port)]
        self.daemon.wait_until(lambda: subprocess.run(probe).returncode == 0)

    def url(self, port: int) -> str:
        return f"postgresql+{self.driver}://etl:{self.password}@{LOOPBACK}:{port}/etl"

    def environment(self) -> dict[str, str]:
        return {self.variable: self.url(self.port)}

    def _prepare(self, data: Path) -> None:
        if (data / "initialised").exists():
            return
        _empty(data)
        programs, options = self.programs(), {"cwd": "/", **account()}
        flags = ["--username=etl", "--encoding=UTF8", "--locale=C.UTF-8", "--no-sync"]
        flags += ["--auth-host=scram-sha-256", "--auth-local=trust"]
        with tempfile.NamedTemporaryFile("w", dir="/tmp") as secret:
            print(self.password, file=secret, flush=True)
            os.chown(secret.name, options.get("user", -1), -1)
            run([programs / "initdb", "-D", data, f"--pwfile={secret.name}", *flags], **options)
        single = [programs / "postgres", "--single", "-F", "-D", data, "postgres"]
        run(single, input="CREATE DATABASE etl\n", **options)
        (data / "initialised").touch()


class Postgres18(Postgres):
    """A recent release, reached through psycopg 3."""

    title = "PostgreSQL 18"
    install = conda.INSTALL
    variable = "ETL_POSTGRES18_URL"
    driver = "psycopg"
    package = conda.CondaPackage("postgresql", "18")

    def installed(self) -> bool:
        return self.package.available()

    def programs(self) -> Path:
        return self.package.programs()


@dataclass(frozen=True)
class Standby(Postgres18):
    """A read-only copy that follows its primary. It is copied afresh at each start."""

    primary: Postgres18

    title = "A standby of PostgreSQL 18"
    variable = "ETL_STANDBY_URL"

    @property
    def password(self) -> str:
        return self.primary.password

    def _prepare(self, data: Path) -> None:
        _empty(data)
        copy = [self.programs() / "pg_basebackup", "-D", data, "--write-recovery-conf"]
        copy += ["--checkpoint=fast", "--no-sync", "-U", "etl", "-h", LOOPBACK]
        login = {"PGPASSWORD": self.password}
        run([*copy, "-p", self.primary.port], env=login, cwd="/", **account())


def _empty(folder: Path) -> None:
    for entry in folder.iterdir():
        shutil.rmtree(entry) if entry.is_dir() else entry.unlink()


def _system_programs() -> Path | None:
    if initdb := shutil.which("initdb"):
        return Path(initdb).resolve().parent
    debian = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    return max((path.parent for path in debian), key=lambda p: float(p.parent.name), default=None)
