"""Stop a write before each change that it makes to the filesystem, and check the guarantees."""

import contextlib
import itertools
import re
import threading

import dask
import pyarrow.compute as pc
import pytest

import etl
from etl.storage import resolve
from tests.support import Numbers, content, listing, numbers_in, put

CHANGES = ("create", "mkdir", "rename", "replace", "delete", "delete_if_empty")
OLD, NEW, RIVAL = Numbers(2), Numbers(2, first=100), Numbers(1, first=200)

CASES = {
    "new": {"mode": "error"},
    "overwrite": {"mode": "overwrite"},
    "append": {"mode": "append"},
    "partitioned append": {"mode": "append", "partition_by": "high"},
    "single file": {"mode": "overwrite", "single_file": True},
    "partitioned overwrite": {"mode": "overwrite", "partition_by": "high"},
    "merge": {"mode": "merge", "key": "n"},
    "backfill": {"mode": "overwrite_partitions", "partition_by": "high"},
}
# On HDFS these would repeat, at length, steps that the other cases take there.
LOCAL_ONLY = ("partitioned append", "partitioned overwrite", "merge", "backfill")


class DiedError(etl.EtlError):
    pass


def write(source, out, options):
    rows = etl.read(source)
    if "partition_by" in options:
        # The old rows are in partitions 0 and 1, and the new in 1 and 2.
        rows = rows.with_columns(high=pc.divide(pc.field("n"), 55 if source is NEW else 10))
    return rows.write_text(out, **options)


def found_in(out):
    numbers = numbers_in(out)
    return numbers and sorted(numbers)


@contextlib.contextmanager
def interfering(out, step, act):
    """Call `act` before the job's change number `step`. If it raises, so does every later one."""
    kind = type(resolve(out)[0])
    lock = threading.Lock()
    state = {"count": 0, "acting": False, "dead": False, "reached": False}

    def wrap(name, real):
        def change(store, path, *rest):
            # The journal's writes come at no fixed point, so they are not counted as steps.
            if not state["acting"] and threading.current_thread().name != "etl-journal":
                with lock:
                    state["count"] += 1
                    if state["count"] == step:
                        state.update(reached=True, acting=True)
                        try:
                            act()
                        except DiedError:
                            if name == "create":
                                real(store, path).close()  # made, and never filled
                            state["dead"] = True
                        state["acting"] = False
            if state["dead"]:
                raise DiedError
            return real(store, path, *rest)

        return change

    with pytest.MonkeyPatch.context() as patch, dask.config.set(scheduler="sync"):
        for name in CHANGES:
            patch.setattr(kind, name, wrap(name, getattr(kind, name)))
        # One rename at a time, so that each is a step of its own.
        patch.setattr("etl.sinks.folder.commit._RENAMES_AT_ONCE", 1)
        # A rival that runs within a step would wait in vain for the job to go on.
        patch.setattr("etl.sinks.folder.turns._SECONDS", 0)
        patch.setattr("etl.sinks.folder.turns._SECONDS_PER_FILE", 0)
        yield state


def die():
    raise DiedError


def prepared(folder, options):
    """Return a target, what it holds, and what it holds after the job under test."""
    out = f"{folder}/out"
    if options["mode"] == "error":
        return out, None, NEW.numbers
    write(OLD, out, options)
    if "single_file" not in options:
        put(f"{out}/_README", b"mine")
    staying = {"overwrite": 0, "overwrite_partitions": 10}.get(options["mode"])
    return out, OLD.numbers, OLD.numbers[:staying] + NEW.numbers


def each_crash(folder, options):
    """Kill the job at each step in turn, and yield the target as that leaves it."""
    for step in itertools.count(1):
        out, before, after = prepared(f"{folder}/{step}", options)
        with interfering(out, step, die) as state, contextlib.suppress(etl.EtlError):
            write(NEW, out, options)
        if not state["reached"]:
            return
        yield out, before, after


@pytest.mark.parametrize(
    ("any_dir", "case"),
    [("local", case) for case in CASES] + [("hdfs", c) for c in CASES if c not in LOCAL_ONLY],
    indirect=["any_dir"],
)
def test_a_crash_shows_the_old_output_or_the_new_and_resume_ends_with_the_new(any_dir, case):
    options, seen = CASES[case], set()
    for step, (out, before, after) in enumerate(each_crash(any_dir, options)):
        found = found_in(out)
        if found is None and before:
            seen.add("set aside")
            for look in (etl.verify, lambda path: etl.read_text(path).count()):
                with pytest.raises(etl.EtlError, match="complete earlier output is in") as raised:
                    look(out)
            aside = re.search(r"is in (\S+),", str(raised.value))[1]
            assert set(before) <= set(found_in(aside))
            assert found_in(out) is None, "reading repairs nothing"
            with pytest.raises(etl.EtlError, match="exists already"):
                write(RIVAL, out, {})
            assert found_in(out) == before
        else:
            assert found in (before, after)
            seen.add("before" if found == before else "after")
        if found_in(out) and "single_file" not in options:
            etl.verify(out)

        write(NEW, out, {**options, "resume": found == after or step % 2 == 0})
        assert found_in(out) == after
        assert listing(out.rpartition("/")[0]) == ["out"]
        if before and "single_file" not in options:
            assert [name for name in listing(out) if name[0] == "."] == []
            assert content(f"{out}/_README") == b"mine"
    moves_aside = options["mode"] != "error" and "single_file" not in options
    assert seen == {"before", "after", *["set aside"] * moves_aside}


def test_another_append_that_resumes_after_any_step_is_not_taken_for_the_first(tmp_path):
    resuming, committed = {"mode": "append", "resume": True}, 0
    for out, _, after in each_crash(tmp_path, CASES["append"]):
        if found_in(out) == after:
            committed += 1
            assert write(RIVAL, out, resuming).rows == 10
            assert write(NEW, out, resuming).rows == 20
            assert found_in(out) == after + RIVAL.numbers
    assert committed >= 3


def test_an_append_that_is_meant_to_repeat_is_resumed_after_any_step(tmp_path):
    for step in itertools.count(1):
        out = f"{tmp_path}/{step}/out"
        write(NEW, out, CASES["append"])
        with interfering(out, step, die) as state, contextlib.suppress(etl.EtlError):
            write(NEW, out, CASES["append"])
        if not state["reached"]:
            break
        write(NEW, out, {"mode": "append", "resume": True})
        assert found_in(out) == sorted(NEW.numbers * 2)
    assert step > 10


@pytest.mark.parametrize("case", ["overwrite", "append"])
def test_a_crash_during_the_repair_loses_nothing(tmp_path, monkeypatch, case):
    options = CASES[case]
    kind = type(resolve(tmp_path)[0])
    for step in itertools.count(1):
        out, before, _ = prepared(tmp_path / str(step), options)

        def rename(store, source, target, real=kind.rename, out=out):
            return die() if target == out else real(store, source, target)

        with monkeypatch.context() as patch:
            patch.setattr(kind, "rename", rename)
            with pytest.raises(DiedError):
                write(NEW, out, options)
        assert found_in(out) is None
        with interfering(out, step, die) as state, contextlib.suppress(etl.EtlError):
            write(RIVAL, out, {})
        write(RIVAL, out, {"mode": "append"})
        assert found_in(out) == before + RIVAL.numbers
        etl.verify(out)
        if not state["reached"]:
            break
    assert step > 4


def each_pause(folder, options, rival, *, exists=True):
    """Hold the job before each step in turn while a rival runs. Yield the target, and any fault."""
    for step in itertools.count(1):
        out = prepared(f"{folder}/{step}", options)[0] if exists else f"{folder}/{step}/out"
        fault = None
        with interfering(out, step, lambda out=out: write(RIVAL, out, rival)) as state:
            try:
                write(NEW, out, options)
            except etl.EtlError as error:
                fault = str(error)
        if not state["reached"]:
            return
        etl.verify(out)
        assert listing(f"{folder}/{step}") == ["out"]
        assert [name for name in listing(out) if name[0] == "."] == []
        yield out, fault


def test_an_overwrite_that_runs_at_any_step_of_another_never_mixes_in(any_dir):
    fenced = 0
    for out, fault in each_pause(any_dir, CASES["overwrite"], CASES["overwrite"]):
        if fault:
            assert "A later job began to write" in fault
            fenced += 1
        assert found_in(out) in ([RIVAL.numbers] if fault else [RIVAL.numbers, NEW.numbers])
    assert fenced > 5


@pytest.mark.parametrize(
    ("any_dir", "case", "exists"),
    [("hdfs", "append", True)]
    + [("local", case, exists) for case in ("append", "backfill") for exists in (True, False)],
    indirect=["any_dir"],
)
def test_a_job_that_may_overlap_survives_a_rival_at_any_step(any_dir, case, exists):
    old = OLD.numbers[: 10 if case == "backfill" else None] * exists
    outcomes = list(each_pause(any_dir, CASES[case], CASES[case], exists=exists))
    for out, fault in outcomes:
        assert (fault, found_in(out)) == (None, old + NEW.numbers + RIVAL.numbers)
    assert len(outcomes) > 15


@pytest.mark.parametrize("other", ["overwrite", "merge"])
@pytest.mark.parametrize("append_is_first", [True, False])
def test_an_append_beside_a_rewrite_ends_as_one_after_the_other_would(
    tmp_path, other, append_is_first
):
    def after(numbers, options, source):
        return sorted(numbers * (options["mode"] != "overwrite") + source.numbers)

    job, rival = [CASES["append"], CASES[other]][:: 1 if append_is_first else -1]
    rival_alone = after(OLD.numbers, rival, RIVAL)
    serial = [after(rival_alone, job, NEW), after(after(OLD.numbers, job, NEW), rival, RIVAL)]
    for out, fault in each_pause(tmp_path, job, rival):
        assert not fault or "A later job began to write" in fault
        assert found_in(out) in ([rival_alone] if fault else serial)
