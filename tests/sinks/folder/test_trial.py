"""A trial is staged as any write is, and then leaves everything as it found it."""

import contextlib
from dataclasses import replace

import pytest

import etl
from etl.sinks.folder.sink import FolderSink
from tests.sinks.folder.test_overlap import overtaken_by
from tests.support import Numbers, listing, numbers_in


class StagedError(Exception):
    pass


@contextlib.contextmanager
def on_trial():
    """Make the write in this block a trial, and stop it where it would commit."""

    def stop(sink, receipts):
        raise StagedError

    with pytest.MonkeyPatch.context() as patch, pytest.raises(StagedError):  # noqa: PT012
        real = FolderSink.__init__
        patch.setattr(FolderSink, "__init__", lambda sink, t: real(sink, replace(t, trial=True)))
        patch.setattr(FolderSink, "commit", stop)
        yield


def test_a_trial_leaves_not_even_a_parent_folder(any_dir):
    with on_trial():
        etl.read(Numbers()).write_text(f"{any_dir}/a/b/out")
    assert listing(any_dir) == []


@pytest.mark.parametrize("resume", [False, True])
def test_a_trial_leaves_a_dead_jobs_work_to_be_resumed(tmp_path, resume):
    out, rows = tmp_path / "out", etl.read(Numbers(control=tmp_path))
    (tmp_path / "fail-2").touch()
    with pytest.raises(RuntimeError):
        rows.write_text(out, mode="overwrite")
    (tmp_path / "fail-2").unlink()
    with on_trial():
        rows.write_text(out, mode="overwrite", resume=resume)
    assert not out.exists()
    assert rows.write_text(out, mode="overwrite", resume=True).counters["RESUMED_TASKS"]
    assert numbers_in(out) == list(range(30))


def test_a_trial_ends_no_job(tmp_path):
    def trial():
        with on_trial():
            etl.read(Numbers(1)).write_text(tmp_path / "out", mode="overwrite")

    with overtaken_by(trial):
        etl.read(Numbers()).write_text(tmp_path / "out")
    assert numbers_in(tmp_path / "out") == list(range(30))
    assert listing(tmp_path) == ["out"]
