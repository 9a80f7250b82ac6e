"""A kill, a lost answer or a rival at each request that changes something."""

import itertools
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

import pyarrow as pa
import pytest

import etl
from etl.sinks import owner
from etl.sinks.s3 import commit, run
from etl.sinks.s3.target import S3Target
from etl.storage import resolve
from etl.storage.s3.store import S3Store
from etl.storage.s3.upload import OpenUpload
from tests.sinks.s3.bucket import (
    Killed,
    at_commit,
    at_step,
    killed_at_commit,
    leftovers,
    numbers,
    objects,
    put,
)
from tests.support import Numbers, from_table, wait_until

OLD, NEW = [0, 1], [1, 2, 3]


def write(out, ns, **options):
    table = pa.table({"n": ns, "k": [n % 2 for n in ns]})
    return from_table(table, 2).write_csv(out, **options)


def read(out):
    return (found := numbers(out)) and sorted(found)


# The options of the write, the rows before it, and the rows after it.
CASES = {
    "first": ({"partition_by": "k"}, None, NEW),
    "overwrite": ({"mode": "overwrite"}, OLD, NEW),
    "append": ({"mode": "append"}, OLD, sorted(OLD + NEW)),
    "merge": ({"mode": "merge", "key": "n"}, OLD, [0, 1, 2, 3]),
    "file": ({"mode": "overwrite", "single_file": True}, OLD, NEW),
}


def outputs(lake, case):
    """Yield one new output after another, each as it is before the write."""
    options, before, _ = CASES[case]
    for step in itertools.count():
        out = f"{lake}/{step}/out"
        if before:
            write(out, before, single_file=options.get("single_file", False))
        yield step, out


def costly_leftovers(out, case):
    """A single file's upload that was not yet noted stays, as it might be another tool's."""
    store, _ = resolve(out)

    def is_empty_upload(each):
        if case != "file" or not isinstance(each, OpenUpload):
            return False
        parts = store._on("list", each.path, "list_parts", UploadId=each.id).get("Parts", ())
        return not any(part["Size"] for part in parts)

    return [each for each in leftovers(out) if not is_empty_upload(each)]


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(commit, "_PAUSE", 0)


@pytest.mark.parametrize("case", CASES)
def test_a_kill_leaves_the_old_or_the_new_and_a_resume_ends_the_job_and_clears_up(lake, case):
    options, before, after = CASES[case]

    def die(request):
        raise Killed

    seen = []
    for step, out in outputs(lake, case):
        with suppress(Killed), at_step(step, die, kills=True) as steps:
            write(out, NEW, **options)
        if not steps.has_struck:
            break
        seen.append(read(out))
        write(out, NEW, **options, resume=True)
        assert (read(out), costly_leftovers(out, case)) == (after, []), step
    assert [rows for rows, _ in itertools.groupby(seen)] == [before, after]


@pytest.mark.parametrize("case", ["append", "file"])
def test_a_request_that_is_sent_again_after_a_lost_answer_changes_nothing(lake, case):
    options, _, after = CASES[case]
    for step, out in outputs(lake, case):
        with at_step(step, lambda request: (request(), request())[1]) as steps:
            write(out, NEW, **options)
        assert (read(out), costly_leftovers(out, case)) == (after, []), step
        if not steps.has_struck:
            break


@pytest.mark.parametrize("arrives", [False, True])
def test_a_commit_without_an_answer_is_settled_by_looking_even_after_a_rival(out, arrives):
    def lose_answer(request):
        if arrives:
            request()
        write(out, [7], mode="append")
        raise etl.TransientError("The connection dropped.")

    with at_commit(lose_answer):
        assert write(out, NEW, mode="append").rows == 3
    assert (read(out), leftovers(out)) == ([*NEW, 7], [])


def test_ctrl_c_as_the_manifest_arrives_does_not_take_the_parts_away(out):
    def interrupt(request):
        request()
        raise KeyboardInterrupt

    with at_commit(interrupt), pytest.raises(KeyboardInterrupt):
        write(out, NEW)
    assert read(out) == NEW


def test_a_job_that_is_taken_for_dead_at_any_step_commits_whole_or_not_at_all(lake, monkeypatch):
    def rival(request):
        with monkeypatch.context() as patch:
            patch.setattr(owner.Owner, "is_dead", True)
            write(out, [7], mode="append")
        return request()

    outcomes = set()
    for step, out in outputs(lake, "append"):
        with at_step(step, rival) as steps:
            try:
                own = NEW * bool(write(out, NEW, mode="append"))
            except etl.EtlError as error:
                if "took this one for dead" not in str(error):
                    raise
                own = []
        if not steps.has_struck:
            break
        outcomes.add(bool(own))
        assert (read(out), leftovers(out)) == (sorted([*OLD, *own, 7]), []), step
    assert outcomes == {False, True}


def test_a_sweep_that_commits_no_rows_still_stops_a_paused_job(out, monkeypatch):
    def rival(request):
        with monkeypatch.context() as patch:
            patch.setattr(owner.Owner, "is_dead", True)
            with pytest.raises(etl.EtlError, match="exists already"):
                write(out, [7])
        return request()

    write(out, OLD)
    with at_commit(rival), pytest.raises(etl.EtlError, match="published nothing"):
        write(out, NEW, mode="append")
    assert (read(out), leftovers(out)) == (OLD, [])


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        ("append", "append", [0, 1, 1, 2, 3, 7]),
        ("overwrite", "overwrite", [7]),
        ("overwrite", "append", [0, 1, 7]),
        ("append", "overwrite", [7]),
        ("merge", "append", [0, 1, 7]),
        ("overwrite_partitions", "append", [0, 1, 7]),
    ],
)
def test_a_rival_that_commits_first_wins_or_is_built_on(out, ours, theirs, expected):
    write(out, OLD, partition_by="k")

    def rival(request):
        write(out, [7], mode=theirs, partition_by="k")
        return request()

    with at_commit(rival):
        try:
            write(out, NEW, mode=ours, partition_by="k", key="n" if ours == "merge" else None)
            said = ""
        except etl.EtlError as error:
            said = str(error)
    assert ("published nothing" in said) == (3 not in expected)
    assert (read(out), leftovers(out)) == (expected, [])


def test_two_runs_of_one_incremental_load_add_its_rows_once(lake, out):
    put(f"{lake}/in/a.csv", b"n\n1\n")
    load = etl.read_csv(f"{lake}/in", incremental=True)
    with at_commit(lambda request: (load.write_csv(out, mode="append"), request())[1]):
        assert load.write_csv(out, mode="append").rows == 0
    assert read(out) == [1]
    assert len(objects(f"{out}/_bookmarks")) == 1


@pytest.mark.parametrize("options", [{"mode": "append"}, {}, {"single_file": True}])
def test_jobs_that_race_all_append_or_have_one_winner(out, options, monkeypatch):
    ready, publish = threading.Barrier(5, timeout=60), commit.Commit.publish
    monkeypatch.setattr(commit.Commit, "publish", lambda c: (ready.wait(), publish(c))[1])

    def job(n):
        try:
            return [n] * write(out, [n], **options).rows
        except etl.EtlError as error:
            return [] if "Another job committed" in str(error) else [error]

    with ThreadPoolExecutor(5) as pool:
        won = [n for each in pool.map(job, range(5)) for n in each]
    assert len(won) == (5 if "mode" in options else 1)
    assert (read(out), leftovers(out)) == (won, [])


def test_a_job_on_another_machine_is_left_alone_until_it_has_long_been_silent(out, monkeypatch):
    write(out, OLD)
    with monkeypatch.context() as patch, killed_at_commit():
        patch.setattr(owner, "_this_machine", lambda: "elsewhere")
        write(out, NEW, mode="append")
    theirs = set(objects(out))
    write(out, [7], mode="append")
    assert theirs < set(objects(out))
    monkeypatch.setattr(run, "_LONGEST_SILENCE", timedelta(seconds=-1))
    write(out, [8], mode="append")
    assert (read(out), leftovers(out)) == ([0, 1, 7, 8], [])


def test_the_next_run_drops_the_uploads_of_a_killed_process(out, tmp_path):
    (tmp_path / "wait-2").touch()
    code = (
        "import etl, pathlib, sys; from tests.support import Numbers;"
        "etl.read(Numbers(3, control=pathlib.Path(sys.argv[1]))).write_csv(sys.argv[2])"
    )
    store, path = resolve(out)
    with subprocess.Popen([sys.executable, "-c", code, tmp_path, out]) as process:
        try:
            wait_until(lambda: store.uploads(path))
        finally:
            process.kill()
    assert objects(out) == []
    etl.read(Numbers(1)).write_csv(out, mode="append")
    assert (read(out), leftovers(out)) == (list(range(10)), [])


def test_a_run_that_is_alive_keeps_saying_so(out, monkeypatch):
    def wait_for_a_heartbeat(request):
        wait_until(lambda: any("heartbeat" in name for name in objects(out.rpartition("/")[0])))
        return request()

    monkeypatch.setattr(run, "_HEARTBEAT_SECONDS", 0.05)
    with at_commit(wait_for_a_heartbeat):
        assert write(out, NEW).rows == 3


def test_a_job_that_fails_leaves_nothing(lake, out, tmp_path):
    (tmp_path / "fail-2").touch()
    with pytest.raises(RuntimeError):
        etl.read(Numbers(3, control=tmp_path)).write_csv(out)
    assert leftovers(out) == []


@pytest.mark.parametrize("options", [{}, {"parts": 2}, {"mode": "merge", "key": "n"}])
def test_workers_upload_and_the_client_commits(out, client, tmp_path, options):
    (tmp_path / "flaky-1").touch()
    etl.read(Numbers(4, control=tmp_path)).write_csv(out, **options)
    assert (numbers(out), leftovers(out)) == (list(range(40)), [])


def test_a_first_write_that_is_forgotten_as_it_commits_shows_no_part(out, monkeypatch):
    def rival(request):
        with monkeypatch.context() as patch:
            patch.setattr(owner.Owner, "is_dead", True)
            with pytest.raises(ZeroDivisionError):
                from_table(pa.table({"n": [1]})).map_batches(lambda _: 1 / 0).write_csv(out)
        return request()

    def put(store, path, *arguments):
        if path.endswith("/_manifest.json"):
            seen.append(numbers(out))
        return real(store, path, *arguments)

    real, seen, folder = S3Store.put, [], out
    monkeypatch.setattr(S3Store, "put", put)
    for step in itertools.count():
        out = f"{folder}{step}"
        with suppress(etl.EtlError), at_step(step, rival) as steps:
            write(out, [0, 2, 1], partition_by="k")
        assert read(out) in (None, [0, 1, 2])
        if not steps.has_struck:
            break
    assert seen == [None] * len(seen) != []


def test_a_merge_whose_parts_a_rival_has_replaced_blames_that_job(out, monkeypatch):
    def read_back(*arguments):
        monkeypatch.undo()
        write(out, [7], mode="overwrite")
        return S3Target.read_back(*arguments)

    write(out, OLD)
    monkeypatch.setattr(S3Target, "read_back", read_back)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(run.Run, "check_live", lambda run: None)  # as if the rival had begun first
        with pytest.raises(etl.EtlError, match="Another job committed"):
            write(out, NEW, mode="merge", key="n")
    assert read(out) == [7]
