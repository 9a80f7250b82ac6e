"""Run a case's contenders in turn, as whole processes, and check what each one wrote."""

import json
import os
import statistics
import sys
import tempfile
from collections.abc import Sequence
from datetime import date
from importlib import metadata
from pathlib import Path

from benchmarks import data
from benchmarks.case import Case, Contender, Job
from benchmarks.contend import JOB_VARIABLE
from etl.storage import resolve_writable
from tests.services import java
from tests.services.daemon import ServiceError, run


class WrongOutputError(Exception):
    """A run ended well, but did not write what it should have."""


def compare(
    case: Case, contenders: Sequence[Contender], scale: float, runs: int, scheduler: str | None
) -> dict[str, dict]:
    """Return each contender's medians, or why it was "skipped" or "failed"."""
    inputs = {**case.prepare(scale), "scale": scale, "scheduler": scheduler}
    expected = case.expected(Job(**inputs))
    results: dict[str, dict] = {}
    for contender in contenders:
        try:
            about = {"version": _version(contender.package), "date": date.today().isoformat()}
            results[contender.name] = {**about, "runs": []}
        except data.MissingError as error:
            results[contender.name] = {"skipped": str(error)}

    # Round by round, so that a slow spell of the machine falls on all alike.
    for number in range(1, runs + 1):
        for contender in contenders:
            if "runs" not in (result := results[contender.name]):
                continue
            print(f"  {contender.name}, run {number}: ", end="", flush=True)
            try:
                result["runs"].append(_run_once(case, contender, inputs, expected))
                print(f"{result['runs'][-1]['seconds']:.2f} s")
            except (ServiceError, WrongOutputError) as error:
                print(error)
                wrong = isinstance(error, WrongOutputError)
                results[contender.name] = {"failed": "wrong output" if wrong else "an error"}

    for result in results.values():
        if figures := result.get("runs"):
            result |= {name: statistics.median(run[name] for run in figures) for name in figures[0]}
    return results


def _run_once(case: Case, contender: Contender, inputs: dict, expected: object) -> dict[str, float]:
    data.DATA.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="run-", dir=data.DATA) as scratch:
        out = f"{inputs.get('root', scratch)}/{Path(scratch).name}-out"
        job = {**inputs, "out": out, "scratch": scratch}
        module = [sys.executable, "-m"]
        command = [*module, "benchmarks.measure", *module, "benchmarks.contend"]
        # pip has compiled the peers, and a checkout should not pay for that on every run.
        environment = os.environ | {JOB_VARIABLE: json.dumps(job), "PYTHONDONTWRITEBYTECODE": ""}
        try:
            printed = run([*command, case.name, contender.name], env=environment, cwd=data.ROOT)
            if contender.checked:
                _check(case, Job(**job), expected)
        finally:
            store, path = resolve_writable(out)
            store.delete(path)
    return json.loads(printed)


def _check(case: Case, job: Job, expected: object) -> None:
    try:
        found = case.found(job)
    except Exception as error:
        raise WrongOutputError(f"its output cannot be read: {error}") from error
    if found != expected:
        raise WrongOutputError(f"its output comes to {found}, not {expected}")


def _version(package: str) -> str:
    if package in ("hadoop", "pyspark") and not java.installed():
        raise data.MissingError(f"apt-get install {java.PACKAGES}")
    if package == "hadoop":
        java.classpath()  # Fetch it now, not in a timed run.
        return next(java.HOME.glob("jars/hadoop-common-*.jar")).stem.rpartition("-")[2]
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        raise data.MissingError(f"pip install {package}") from None
