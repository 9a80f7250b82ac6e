"""Run one job's contenders in turn, as whole processes, and check what each one wrote."""

import shlex
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import data, harness
from benchmarks.breadth.check import check
from benchmarks.breadth.inputs import Inputs
from benchmarks.breadth.job import Job, fill
from benchmarks.cases import postgres
from benchmarks.peers import quoted
from etl.storage import resolve_writable
from tests.services.daemon import run

OURS = ("etl", "cli", "cluster")

_DUCKDB = "import duckdb; db = duckdb.connect(config={'preserve_insertion_order': False}); "
_EXTENSIONS = {
    "duckdb-postgres": ("postgres_scanner", postgres.DUCKDB.requirements),
    "duckdb-sqlite": (
        "sqlite_scanner",
        ("duckdb==1.5.5", "duckdb-extension-sqlite-scanner==1.5.5"),
    ),
    "duckdb-avro": ("avro", ("duckdb==1.5.5", "duckdb-extension-avro==1.5.5")),
}


def race(job: Job, inputs: Inputs, runs: int, scheduler: str | None) -> dict[str, dict]:
    """Return each contender's figures. With a scheduler, our Python code also runs there."""
    code = job.code()
    if scheduler:
        code["cluster"] = f"import etl\nwith etl.connect({scheduler!r}): {code['etl']}"
    for each in code.values():  # Inputs are made now, so that none is between two contenders.
        fill(each, lambda name: name if name.endswith("out") else inputs[name], str)
    runners = {name: partial(_run, job, inputs, name, code[name]) for name in code}
    return harness.take_turns(runners, runs)


def _run(job: Job, inputs: Inputs, contender: str, code: str) -> harness.Figures:
    data.DATA.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="run-", dir=data.DATA) as scratch:
        out = Path(scratch, "out")

        def value(name: str) -> str:
            if name == "hdfs_out":
                return f"{inputs['hdfs']}/bench-{Path(scratch).name}"
            return str(out) if name == "out" else inputs[name]

        if job.before and contender in OURS:
            run([sys.executable, "-c", f"import etl; {fill(job.before, value, repr)}"])
        figures = harness.timed(_command(contender, code, value, Path(scratch, "job")), {})
        if "$hdfs_out" in code:
            _move_from_hdfs(value("hdfs_out"), out)
        check(job, inputs, out)
    return figures


def _command(contender: str, code: str, value: Callable[[str], str], file: Path) -> list[object]:
    """The program goes in a file, since anyone could read a password among the arguments."""
    if contender == "cli":
        file.write_text("\n".join(fill(word, value, str) for word in shlex.split(code)))
        return [Path(sys.executable).with_name("etl"), "--options-file", file]
    if not contender.startswith("duckdb"):
        file.write_text(fill(code, value, repr))
        return [sys.executable, file]
    statement = f"db.sql({fill(code, value, quoted)!r})"
    if contender == "duckdb":
        file.write_text(_DUCKDB + statement)
        return [sys.executable, file]
    name, requirements = _EXTENSIONS[contender]
    python = data.python_with(requirements)
    (extension,) = python.parents[1].glob(f"lib/**/{name}.duckdb_extension")
    file.write_text(f"{_DUCKDB}db.load_extension({str(extension)!r}); {statement}")
    return [python, file]


def _move_from_hdfs(url: str, folder: Path) -> None:
    store, path = resolve_writable(url)
    folder.mkdir()
    for file in store.listdir(path):
        with store.open(file.path) as content:
            (folder / file.name).write_bytes(content.read())
    store.delete(path)
