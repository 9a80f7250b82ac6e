"""A source that can be told to fail, and plain ways to look at an output."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

import etl
from etl.storage import resolve


@dataclass(frozen=True)
class Numbers(etl.Source):
    """The numbers from `first`, ten to a split, in two batches.

    With a `control` folder it logs each read there. A file `fail-3` makes split 3 raise,
    `flaky-3` does so once and transiently, and `wait-3` holds it until that file is removed.
    """

    splits: int = 3
    first: int = 0
    control: Path | None = None
    cap: int | None = None

    schema = pa.schema({"n": pa.int64()})

    @property
    def max_tasks(self):
        return self.cap

    @property
    def numbers(self):
        return list(range(self.first, self.first + 10 * self.splits))

    def plan(self):
        return list(range(self.splits))

    def read(self, split):
        start = self.first + 10 * split
        if self.control:
            with open(self.control / "reads", "a") as log:
                print(split, os.getpid(), file=log)
        yield pa.table({"n": range(start, start + 5)})
        if self.control:
            while (self.control / f"wait-{split}").exists():
                time.sleep(0.01)
                yield self.schema.empty_table()
            if (self.control / f"fail-{split}").exists():
                raise RuntimeError(f"split {split} is broken")
            if (flaky := self.control / f"flaky-{split}").exists():
                flaky.unlink()
                raise etl.TransientError("The connection dropped.")
        yield pa.table({"n": range(start + 5, start + 10)})

    def take_reads(self):
        """Return the splits that were read since the last call, in order."""
        splits = [split for split, _ in self.reads()]
        (self.control / "reads").unlink(missing_ok=True)
        return splits

    def reads(self):
        log = self.control / "reads"
        lines = log.read_text().splitlines() if log.exists() else []
        return [tuple(map(int, line.split())) for line in lines]


@dataclass(frozen=True)
class Tables(etl.Source):
    """A split for each list of batches."""

    splits: list

    @property
    def schema(self):
        return self.splits[0][0].schema

    def plan(self):
        return list(range(len(self.splits)))

    def read(self, split):
        return self.splits[split]


def from_table(table, rows=None):
    """Read a table as one split, or in splits of so many rows."""
    starts = range(0, len(table), rows) if rows else ()
    return etl.read(Tables([[table[start : start + rows]] for start in starts] or [[table]]))


def listing(url):
    """Return the names in a folder, or None if it is missing."""
    store, path = resolve(url)
    return [status.name for status in store.listdir(path)] if store.stat(path) else None


def content(url):
    store, path = resolve(url)
    with store.open(path) as stream:
        return stream.read()


def put(url, data=b""):
    store, path = resolve(url)
    for i in range(2, path.count("/") + 1):
        if not store.stat(folder := "/".join(path.split("/")[:i])):
            store.mkdir(folder)
    store.delete(path)
    with store.create(path) as stream:
        stream.write(data)


def numbers_in(url):
    """Read a text output as Spark would, heeding neither `_SUCCESS` nor the manifest."""
    store, path = resolve(url)
    if (status := store.stat(path)) is None:
        return None
    if not status.is_dir:
        return [int(line) for line in content(url).split()]
    names = (name for name in listing(url) if name[0] not in "._")
    return [number for name in names for number in numbers_in(f"{url}/{name}")]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return result


def journalled(out):
    """Count the receipts that the runs for a local output have saved."""
    files = out.parent.glob(f".{out.name}.etl-staging/*/journal/*")
    return sum(file.read_text().count('"index"') for file in files)
