"""Run a job in a child process, and SIGKILL that just before one of its changes to the disk."""

import functools
import itertools
import multiprocessing
import os
import pkgutil
import signal
from dataclasses import dataclass
from unittest import mock

import etl
from etl.storage import resolve

_CHANGES = ("create", "mkdir", "rename", "replace", "delete", "delete_if_empty")
_LIBRARIES = ["dask.threaded", "pandas", "psutil", "psycopg", "pymysql", "pytest"]


@dataclass(frozen=True)
class Moment:
    """Change number `step`, counted after "start", "set aside" or "published"."""

    after: str
    step: int


def with_tiny_parts(job):
    """Run a job whose merges cut a few dozen rows into several parts."""
    with mock.patch.multiple("etl.sinks.files.merge", _FEWEST_ROWS=4, _MOST_ROWS=4):
        return job()


def kill(job, output, moment):
    """Kill a job that writes to a local output. Return False if it ended before that moment."""
    child = _children().Process(target=_run, args=(job, str(output), moment))
    child.start()
    child.join(120)
    code = child.exitcode
    child.kill()
    assert code in (0, -signal.SIGKILL), "the job failed or hung"
    return bool(code)


@functools.cache
def _children():
    """Fork from a process that has every module loaded, and neither threads nor a JVM."""
    modules = [each.name for each in pkgutil.walk_packages(etl.__path__, "etl.")]
    modules.remove("etl.__main__")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([*modules, *_LIBRARIES, __name__])
    return context


def _run(job, output, moment):
    store, steps = type(resolve(output)[0]), itertools.count(1)
    has_begun = moment.after == "start"

    def fatal(name, change):
        def changing(self, *paths, **options):
            nonlocal has_begun
            if has_begun and next(steps) == moment.step:
                os.kill(os.getpid(), signal.SIGKILL)
            result = change(self, *paths, **options)
            if name == "rename" and output in paths:
                has_begun |= moment.after == ("set aside", "published")[paths.index(output)]
            return result

        return changing

    for name in _CHANGES:
        setattr(store, name, fatal(name, getattr(store, name)))
    # These jobs are over before a journal's second write, and a resume would find little to keep.
    with mock.patch("etl.sinks.folder.journal._PAUSE", 0):
        with_tiny_parts(job)
