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
from tests.support import Numbers, listing, numbers_in

CHANGES = ("create", "mkdir", "rename", "replace", "delete", "delete_if_empty")
OLD, NEW, RIVAL = Numbers(2), Numbers(2, first=100), Numbers(1, first=200)

CASES = {
    "new": {"mode": "error"},
    "overwrite": {"mode": "overwrite"},
    "append": {"mode": "append"},
    "partitioned append": {"mode": "append", "partition_by": "high"},
    "single file": {"mode": "overwrite", "single_file": True},
}


class DiedError(etl.EtlError):
    pass


def write(source, out, options):
    rows = etl.read(source)
    if "partition_by" in options:
        rows = rows.with_columns(high=pc.field("n") >= 110)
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
                            state["dead"] = True
                            if name == "create":
                                real(store, path).close()  # made, and never filled
                        state["acting"] = False
            if state["dead"]:
                raise DiedError
            return real(store, path, *rest)

        return change

    with pytest.MonkeyPatch.context() as patch, dask.config.set(scheduler="sync"):
        for name in CHANGES:
            patch.setattr(kind, name, wrap(name, getattr(kind, name)))
        # One rename at a time, so that each is a step of its own.
        patch.setattr("etl.output.commit._RENAMES_AT_ONCE", 1)
        yield state


def die():
    raise DiedError


def prepared(folder, options):
    """Return a target, what it holds, and what it holds after the job under test."""
    out = f"{folder}/out"
    if options["mode"] == "error":
        return out, None, NEW.numbers
    write(OLD, out, options)
    return out, OLD.numbers, OLD.numbers * (options["mode"] == "append") + NEW.numbers


@pytest.mark.parametrize("case", CASES)
def test_a_crash_shows_the_old_output_or_the_new_and_the_next_write_repairs_it(any_dir, case):
    options, seen = CASES[case], set()
    for step in itertools.count(1):
        out, before, after = prepared(f"{any_dir}/{step}", options)
        with interfering(out, step, die) as state, contextlib.suppress(etl.EtlError):
            write(NEW, out, options)
        if not state["reached"]:
            break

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

        if found != after:
            write(NEW, out, {**options, "resume": step % 2 == 0})
            assert found_in(out) == after
            assert listing(f"{any_dir}/{step}") == ["out"]
    moves_aside = options["mode"] != "error" and "single_file" not in options
    assert seen == {"before", "after", *["set aside"] * moves_aside}


def test_resume_does_not_repeat_an_append_that_died_just_after_its_commit(any_dir, monkeypatch):
    out, _, after = prepared(any_dir, CASES["append"])
    with monkeypatch.context() as patch:
        patch.setattr("etl.output.staging.Stage.release", lambda stage: die())
        write(NEW, out, {"mode": "append"})
    result = write(NEW, out, {"mode": "append", "resume": True})
    assert (result.rows, len(result.files)) == (20, 2)
    assert found_in(out) == after
    assert listing(any_dir) == ["out"]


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


@pytest.mark.parametrize("case", ["overwrite", "append"])
def test_a_rival_that_runs_at_any_step_never_mixes_in(any_dir, case):
    options, fenced = CASES[case], 0
    for step in itertools.count(1):
        out, before, _ = prepared(f"{any_dir}/{step}", options)
        fault = None
        with interfering(out, step, lambda out=out: write(RIVAL, out, options)) as state:
            try:
                write(NEW, out, options)
            except etl.EtlError as error:
                fault = str(error)
        if not state["reached"]:
            break
        if fault:
            assert "A later job began to write" in fault
            fenced += 1
        if case == "append":
            assert found_in(out) == before + NEW.numbers * (not fault) + RIVAL.numbers
        else:
            assert found_in(out) in ([RIVAL.numbers] if fault else [RIVAL.numbers, NEW.numbers])
        etl.verify(out)
    assert fenced > 5
