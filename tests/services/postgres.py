"""PostgreSQL, with a superuser and a database both named etl."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.services.daemon import LOOPBACK, Daemon, claim_port, password, run, saved_port

SETTINGS = {
    "listen_addresses": LOOPBACK,
    "unix_socket_directories": "",
    "max_connections": 200,
    "shared_buffers": "256MB",
    "max_wal_size": "4GB",
    "fsync": "off",
    "timezone": "UTC",
}


@dataclass(frozen=True)
class Postgres:
    folder: Path

    title = "PostgreSQL"
    packages = "postgresql"

    @property
    def daemon(self) -> Daemon:
        return Daemon(self.folder, "postgres")

    def installed(self) -> bool:
        return _programs() is not None

    def running(self) -> bool:
        return self.daemon.running()

    def start(self) -> None:
        if self.running():
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        programs, data = _programs(), self._data()
        if not (data / "initialised").exists():
            self._initialise(data)
        (data / "postmaster.pid").unlink(missing_ok=True)  # Its pid may be another's by now.
        port = claim_port(self.folder, "sql")
        settings = [f"--{name}={value}" for name, value in SETTINGS.items()]
        self.daemon.start([programs / "postgres", "-D", data, "-p", port, *settings], **_account())
        probe = [programs / "pg_isready", "-q", "-U", "etl", "-h", LOOPBACK, "-p", str(port)]
        self.daemon.wait_until(lambda: subprocess.run(probe).returncode == 0)

    def stop(self) -> None:
        self.daemon.stop(signal.SIGINT)  # SIGTERM would wait for every client to leave.

    def environment(self) -> dict[str, str]:
        address = f"{LOOPBACK}:{saved_port(self.folder, 'sql')}"
        return {
            "ETL_POSTGRES_URL": f"postgresql+psycopg2://etl:{password(self.folder)}@{address}/etl"
        }

    def _data(self) -> Path:
        """Return a folder that the server's account can reach, linked from ours if need be."""
        data = self.folder / "data"
        if not data.exists():
            data.unlink(missing_ok=True)
            if subprocess.run(["test", "-x", self.folder], **_account()).returncode == 0:
                data.mkdir(mode=0o700)
            else:
                data.symlink_to(tempfile.mkdtemp(prefix="dask-etl-postgres-", dir="/var/tmp"))
        if account := _account():
            os.chown(data, account["user"], account["group"])
        return data.resolve()

    def _initialise(self, data: Path) -> None:
        for leftover in data.iterdir():
            shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
        programs, options = _programs(), {"cwd": "/", **_account()}
        flags = ["--username=etl", "--encoding=UTF8", "--locale=C.UTF-8", "--no-sync"]
        flags += ["--auth-host=scram-sha-256", "--auth-local=trust"]
        with tempfile.NamedTemporaryFile("w", dir="/tmp") as secret:
            print(password(self.folder), file=secret, flush=True)
            os.chown(secret.name, options.get("user", -1), -1)
            run([programs / "initdb", "-D", data, f"--pwfile={secret.name}", *flags], **options)
        single = [programs / "postgres", "--single", "-F", "-D", data, "postgres"]
        run(single, input="CREATE DATABASE etl\n", **options)
        (data / "initialised").touch()


def _programs() -> Path | None:
    if initdb := shutil.which("initdb"):
        return Path(initdb).resolve().parent
    debian = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    return max((path.parent for path in debian), key=lambda p: float(p.parent.name), default=None)


def _account() -> dict:
    """PostgreSQL refuses to run as root."""
    if os.geteuid():
        return {}
    accounts = {entry.pw_name: entry for entry in pwd.getpwall()}
    entry = accounts.get("postgres") or accounts["nobody"]
    return {"user": entry.pw_uid, "group": entry.pw_gid, "extra_groups": []}
