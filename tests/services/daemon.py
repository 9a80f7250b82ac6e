"""Background processes that outlive the command that started them."""

import fcntl
import json
import os
import random
import secrets
import shutil
import signal
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

LOOPBACK = "127.0.0.1"


class ServiceError(Exception):
    """A server or one of its tools failed."""


@dataclass(frozen=True)
class Daemon:
    """A process that holds a lock on its pid file, so a stale pid is never taken for it."""

    folder: Path
    name: str

    @property
    def pid_file(self) -> Path:
        return self.folder / f"{self.name}.pid"

    @property
    def log(self) -> Path:
        return self.folder / f"{self.name}.log"

    def running(self) -> bool:
        try:
            with self.pid_file.open() as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    def start(self, command: Sequence[object], **options) -> None:
        with self.pid_file.open("w") as pid_file, self.log.open("w") as log:
            fcntl.flock(pid_file, fcntl.LOCK_EX)
            process = subprocess.Popen(
                [str(word) for word in command],
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[pid_file.fileno()],
                start_new_session=True,
                **options,
            )
            pid_file.write(str(process.pid))

    def wait_until(self, ready: Callable[[], object], seconds: float = 240) -> None:
        deadline = time.monotonic() + seconds
        while not ready():
            if not self.running() or time.monotonic() > deadline:
                tail = "\n".join(self.log.read_text(errors="replace").splitlines()[-15:])
                raise ServiceError(f"{self.name} did not come up. {self.log} ends:\n{tail}")
            time.sleep(0.1)

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        if not self.running():
            return
        pid = int(self.pid_file.read_text())
        os.kill(pid, how)
        deadline = time.monotonic() + 60
        while self.running():
            if time.monotonic() > deadline:
                os.killpg(pid, signal.SIGKILL)
            time.sleep(0.05)


@dataclass(frozen=True)
class DaemonServer(ABC):
    """A server of one process. A subclass names the process, and says how to launch it."""

    folder: Path

    process: ClassVar[str]
    stop_signal: ClassVar[signal.Signals] = signal.SIGTERM

    @property
    def daemon(self) -> Daemon:
        return Daemon(self.folder, self.process)

    def running(self) -> bool:
        return self.daemon.running()

    def start(self) -> None:
        if not self.running():
            self._launch()

    def stop(self) -> None:
        self.daemon.stop(self.stop_signal)

    @abstractmethod
    def _launch(self) -> None:
        """Start the process, and wait until it serves."""


def run(command: Sequence[object], **options) -> str:
    """Run a tool to its end and return what it printed."""
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, errors="replace", **options)
    if done.returncode:
        raise ServiceError(f"{words[0]} failed:\n{done.stdout[-2000:]}{done.stderr[-4000:]}")
    return done.stdout


def system_program(name: str) -> str | None:
    return shutil.which(name) or shutil.which(name, path="/usr/sbin")


def listening(port: int, host: str = LOOPBACK) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def saved_port(folder: Path, name: str) -> int:
    return json.loads((folder / "ports.json").read_text())[name]


def claim_port(folder: Path, name: str, host: str = LOOPBACK) -> int:
    """Return the port used last time if it is still free, so that saved URLs stay good."""
    file = folder / "ports.json"
    ports = json.loads(file.read_text()) if file.exists() else {}
    port = ports.pop(name, None)
    while port is None or port in ports.values() or not _free(host, port):
        port = random.SystemRandom().randrange(20000, 32000)  # Below those of outgoing connections.
    file.write_text(json.dumps({**ports, name: port}))
    return port


def password(folder: Path) -> str:
    file = folder / "password"
    if not file.exists():
        file.touch(mode=0o600)
        file.write_text(secrets.token_hex(12))
    return file.read_text()


def _free(host: str, port: int) -> bool:
    try:
        socket.create_server((host, port)).close()
    except OSError:
        return False
    return True
