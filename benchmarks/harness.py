"""Run a case's contenders in turn, as whole processes, and check what each one wrote."""

import itertools
import json
import os
import statistics
import sys
import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import date
from functools import partial
from importlib import metadata
from pathlib import Path

from benchmarks import data
from benchmarks.case import Case, Contender, Job
from benchmarks.contend import JOB_VARIABLE
from etl.storage import resolve_writable
from tests.services import java
from tests.services.daemon import ServiceError, run

Figures = dict[str, float]


class WrongOutputError(Exception):
    """A run ended well, but did not write what it should have."""


def compare(
    case: Case, contenders: Sequence[Contender], scale: float, runs: int, scheduler: str | None
) -> dict[str, dict]:
    """Return each contender's medians, or why it was "skipped" or "failed"."""
    inputs = {**case.prepare(scale), "scale": scale, "scheduler": scheduler}
    expected = case.expected(Job(**inputs))
    about, skipped = {}, {}
    for contender in contenders:
        try:
            about[contender.name] = {
                "version": _version(contender),
                "date": date.today().isoformat(),
            }
        except data.MissingError as error:
            skipped[contender.name] = {"skipped": str(error)}
    present = [each for each in contenders if each.name in about]
    runners = {each.name: partial(_run_once, case, each, inputs, expected) for each in present}
    slow = [each.name for each in present if each.slow]
    results = take_turns(runners, runs, once=slow)
    return skipped | {
        name: result if "failed" in result else about[name] | result
        for name, result in results.items()
    }


def take_turns(
    runners: Mapping[str, Callable[[], Figures]], runs: int, once: Collection[str] = ()
) -> dict[str, dict]:
    """Return each one's runs and their medians, or why it "failed".

    They go round by round, so that a slow spell of the machine falls on all alike. Those in `once`
    run only in the middle round.
    """
    results: dict[str, dict] = {name: {"runs": []} for name in runners}
    for number, name in itertools.product(range(runs), runners):
        if "failed" in results[name] or (name in once and number != runs // 2):
            continue
        print(f"  {name}, run {number + 1}: ", end="", flush=True)
        try:
            results[name]["runs"].append(figures := runners[name]())
            print(f"{figures['seconds']:.2f} s")
        except (ServiceError, WrongOutputError) as error:
            print(error)
            wrong = isinstance(error, WrongOutputError)
            results[name] = {"failed": "wrong output" if wrong else "an error"}

    for result in results.values():
        if figures := result.get("runs"):
            result |= {name: statistics.median(run[name] for run in figures) for name in figures[0]}
    return results


def timed(command: Sequence[object], environment: Mapping[str, str]) -> Figures:
    """Run a whole process, and return its seconds, CPU seconds and peak memory."""
    # pip has compiled the peers, and a checkout should not pay for that on every run.
    environment = {**os.environ, **environment, "PYTHONDONTWRITEBYTECODE": ""}
    measure = [sys.executable, "-m", "benchmarks.measure"]
    return json.loads(run([*measure, *command], env=environment, cwd=data.ROOT))


def _run_once(case: Case, contender: Contender, inputs: dict, expected: object) -> Figures:
    data.DATA.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="run-", dir=data.DATA) as scratch:
        out = f"{inputs.get('root', scratch)}/{Path(scratch).name}-out"
        job = {**inputs, "out": out, "scratch": scratch}
        command = [_python(contender), "-m", "benchmarks.contend", case.name, contender.name]
        try:
            figures = timed(command, {JOB_VARIABLE: json.dumps(job)})
            if contender.checked:
                _check(case, Job(**job), expected)
        finally:
            store, path = resolve_writable(out)
            store.delete(path)
            if case.clear:
                case.clear(Job(**job))
    return figures


def _check(case: Case, job: Job, expected: object) -> None:
    try:
        found = case.found(job)
    except Exception as error:
        raise WrongOutputError(f"its output cannot be read: {error}") from error
    if found != expected:
        raise WrongOutputError(f"its output comes to {found}, not {expected}")


def _python(contender: Contender) -> Path | str:
    return data.python_with(contender.requirements) if contender.requirements else sys.executable


def _version(contender: Contender) -> str:
    package = contender.package
    if contender.requirements:
        ask = f"from importlib.metadata import version; print(version({package!r}))"
        return run([_python(contender), "-c", ask]).strip()
    if package in ("hadoop", "pyspark") and not java.installed():
        raise data.MissingError(f"apt-get install {java.PACKAGES}")
    if package == "hadoop":
        java.classpath()  # Fetch it now, not in a timed run.
        return next(java.HOME.glob("jars/hadoop-common-*.jar")).stem.rpartition("-")[2]
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        raise data.MissingError(f"pip install {package}") from None
