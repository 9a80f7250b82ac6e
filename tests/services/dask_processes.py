"""`dask scheduler` and `dask worker` as separate processes, each in a folder of its own."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

from distributed import Client

from tests.support import wait_until

PROJECT = Path(__file__).parents[2]


class DaskProcesses(contextlib.AbstractContextManager):
    """A scheduler on loopback, to which workers are added by hand."""

    def __init__(self, folder: Path, **settings: str) -> None:
        self.folder = folder
        self.settings = settings
        self.workers: dict[str, subprocess.Popen] = {}
        self._processes: list[subprocess.Popen] = []
        file = folder / "scheduler.json"
        flags = "--host 127.0.0.1 --port 0 --dashboard-address 127.0.0.1:0 --no-dashboard"
        self._start("scheduler", ["scheduler", *flags.split(), "--scheduler-file", str(file)])
        try:
            wait_until(lambda: file.exists() and file.read_text().endswith("}"))
            self.address = json.loads(file.read_text())["address"]
            self.client = Client(self.address, set_as_default=False)
        except BaseException:
            self._kill_all()
            raise

    def add_worker(self, host="127.0.0.1", threads=1, wait=True, **how) -> str:
        """Start a worker, and return its name."""
        name = f"worker-{len(self._processes)}"
        flags = f"--host {host} --nthreads {threads} --name {name} --no-nanny --no-dashboard"
        command = ["worker", self.address, *flags.split(), "--dashboard-address", f"{host}:0"]
        self.workers[name] = self._start(name, command, **how)
        if wait:
            self.wait_for_workers()
        return name

    def wait_for_workers(self) -> None:
        def joined():
            workers = self.client.scheduler_info(n_workers=-1)["workers"].values()
            return {worker["name"] for worker in workers} == set(self.workers)

        wait_until(joined)

    def kill_worker(self, name: str) -> None:
        worker = self.workers.pop(name)
        worker.kill()
        worker.wait()

    def logs(self) -> str:
        return "".join(log.read_text() for log in self.folder.glob("*/log"))

    def __exit__(self, *_: object) -> None:
        self.client.close()
        self._kill_all()

    def _kill_all(self) -> None:
        for process in self._processes:
            process.kill()
            process.wait()

    def _start(self, name, command, launcher=(), python=(), path=(PROJECT,)) -> subprocess.Popen:
        home = self.folder / name
        home.mkdir(parents=True)
        env = {
            **os.environ,
            **self.settings,
            "PYTHONPATH": os.pathsep.join(map(str, path)),
            "DASK_TEMPORARY_DIRECTORY": str(home),
        }
        with open(home / "log", "w") as log:
            line = [*launcher, sys.executable, *python, "-m", "dask", *command]
            process = subprocess.Popen(line, cwd=home, env=env, stdout=log, stderr=log)
        self._processes.append(process)
        return process
