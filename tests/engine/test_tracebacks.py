"""A user's exception shows the user's frames and the split. One of ours shows all that it has."""

import itertools
import re
import subprocess
import sys
import traceback

import pyarrow as pa
import pytest

import etl
from etl.ops.steps import columns
from tests.kernel import ENVIRONMENT, run_cells
from tests.support import Numbers


class OwnError(Exception):
    def __init__(self, code, text):
        super().__init__(f"{code}: {text}")


def fail():
    raise OwnError(7, "broken")


def broken(*arguments):
    fail()


def broken_with_rows(groups, values):
    return fail() if len(values) else groups.max(values)


class BrokenSource(Numbers):
    def read(self, split):
        yield fail()


class Draining(etl.Sink):
    def write(self, batches):
        return sum(len(batch) for batch in batches)

    def commit(self, receipts):
        pass


ROWS = etl.read(Numbers(1))
OWN = etl.Aggregation("own", broken_with_rows, lambda groups, states: groups.max(states))
FAULTS = {
    "map_batches": (ROWS.map_batches(broken), "broken"),
    "map_pandas": (ROWS.map_pandas(broken), "broken"),
    "flat_map": (ROWS.flat_map(broken).sort("n"), "broken"),
    "map_groups": (ROWS.groupby("n").map_groups(broken), "broken"),
    "aggregation": (ROWS.groupby().agg(n=("n", OWN)).map_batches(pa.table), "broken_with_rows"),
    "source": (etl.read(BrokenSource(1)).map_batches(pa.table), "read"),
}
WAYS = {
    "write_parquet": lambda rows, path: rows.write_parquet(path / "out"),
    "own sink": lambda rows, path: rows.write(Draining()),
    "to_pandas": lambda rows, path: rows.to_pandas(),
    "head": lambda rows, path: rows.head(),
    "count": lambda rows, path: rows.count(),
    "schema": lambda rows, path: rows.schema,
}


def frames_of(error):
    return [frame.name for frame in traceback.extract_tb(error.__traceback__)][1:]


@pytest.mark.parametrize("on_cluster", [False, True])
def test_only_the_users_frames_are_left(request, tmp_path, on_cluster):
    if on_cluster:
        request.getfixturevalue("client")
    for fault, way in (zip if on_cluster else itertools.product)(FAULTS, WAYS):
        rows, first = FAULTS[fault]
        with pytest.raises(OwnError, match="7: broken") as caught:
            WAYS[way](rows, tmp_path)
        assert frames_of(caught.value) == ["<lambda>", first, "fail"], (fault, way)
        assert caught.value.__notes__[-1].startswith("While reading")


def test_a_task_that_reads_on_for_a_type_tells_its_fault_once():
    rows = ROWS.flat_map(lambda row: fail() if row["n"] > 6 else {"blank": None})
    with pytest.raises(OwnError) as caught:
        rows.count()
    assert "task.py" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("method", ["begin", "write", "commit"])
def test_so_with_a_sink(method):
    with pytest.raises(OwnError) as caught:
        ROWS.write(type("Broken", (Draining,), {method: broken})())
    assert frames_of(caught.value) == ["broken", "fail"]


def test_a_fault_of_ours_keeps_its_whole_traceback_even_below_a_users_sink(monkeypatch):
    monkeypatch.setattr(columns.Select, "run", lambda self, tables: map(self.apply, [None]))
    with pytest.raises(AttributeError) as caught:
        ROWS.select("n").write(Draining())
    assert {"staged", "_attempt", "write_all", "apply"} < set(frames_of(caught.value))


SETUP = """\
import etl
from tests.support import Numbers
def ratio(row):
    size = row["n"] - 3
    return {"ratio": 1 / size}
rows = etl.read(Numbers(1)).flat_map(ratio)
"""


@pytest.mark.parametrize("on_cluster", [False, True])
def test_a_script_prints_a_few_lines(request, tmp_path, on_cluster):
    address = request.getfixturevalue("cluster").scheduler_address if on_cluster else None
    script = tmp_path / "job.py"
    write = f"rows.write_csv({str(tmp_path / 'out')!r})"
    script.write_text(f"{SETUP}with etl.connect({address!r}):\n    {write}\n")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, env=ENVIRONMENT)
    lines = done.stderr.splitlines()[1:]
    assert len(lines) <= 7, lines
    assert lines[2:4] == [f'  File "{script}", line 5, in ratio', '    return {"ratio": 1 / size}']
    assert lines[-2:] == ["ZeroDivisionError: division by zero", "While reading 0."]


def test_a_notebook_shows_a_few_lines_and_debugs_in_the_users_frame(cluster, tmp_path):
    innermost = "import sys, traceback\n[*traceback.walk_tb(sys.last_traceback)][-1][0].f_locals"
    connect = f"from distributed import Client\nclient = Client({cluster.scheduler_address!r})"
    job = f"rows.write_parquet({str(tmp_path / 'out')!r})"
    outputs = run_cells([SETUP, job, innermost, connect, job], tmp_path)
    assert "'size': 0" in outputs[2][0].data["text/plain"]
    for *_, error in (outputs[1], outputs[4]):
        lines = re.sub(r"\x1b\[[\d;]*m", "", "\n".join(error.traceback)).splitlines()
        assert len(lines) < 16, lines
        assert '----> 5     return {"ratio": 1 / size}' in lines
        assert lines[-2:] == ["ZeroDivisionError: division by zero", "While reading 0."]
