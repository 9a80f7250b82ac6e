"""Groupbys that are larger than memory, or have very many tasks, with their answers checked.

    python -m benchmarks.groupby_scale [--scale 0.02] [CASE ...]

Each case is a process of its own. At scale 1 the two inputs take 5 and 7 GB, under .data/.
"""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

import etl
from benchmarks.data import kept
from benchmarks.scale import expect, measured, run_cases

KEYS = 50_000_000
ROWS_PER_FILE = 10_000_000
STEP = 1_000_003  # a prime, so that row * STEP % keys scatters the keys over the rows
SPREAD = 7_919_000_017  # keeps keys far apart, so that they cannot index a table
FILLER = "text that no job looks at"


def rows_of(keys: int, skewed: bool, start: int, stop: int) -> pa.Table:
    """Return some of the 2 * keys rows.

    Row r < keys has key number r * STEP % keys and that number as its value. Row r + keys repeats
    the key with the value 1; or, if skewed, has the key -1.
    """
    row = np.arange(start, stop)
    number = row * STEP % keys
    key = np.where(skewed & (row >= keys), -1, number * SPREAD)
    value = np.where(row < keys, number, 1)
    return pa.table(
        {"key": key, "value": value, "filler": pa.repeat(FILLER * (1 + skewed), len(row))}
    )


def make_input(keys: int, skewed: bool, folder: Path) -> None:
    folder.mkdir()
    schema = rows_of(keys, skewed, 0, 0).schema
    for first in range(0, 2 * keys, ROWS_PER_FILE):
        last = min(first + ROWS_PER_FILE, 2 * keys)
        with pyarrow.csv.CSVWriter(folder / f"{first:012}.csv", schema) as writer:
            for start in range(first, last, 200_000):
                writer.write(rows_of(keys, skewed, start, min(start + 200_000, last)))


def check_output(folder: Path, keys: int, skewed: bool) -> None:
    """Check every row, that every key is there once, and that each part is sorted."""
    seen = np.zeros(keys, bool)
    hot = []
    rows = 0
    for path in folder.glob("part-r-*"):
        key, total, size = (column.to_numpy() for column in pq.ParquetFile(path).read().columns)
        expect(bool((np.diff(key) > 0).all()), f"{path.name} is sorted")
        if len(key) and key[0] == -1:
            hot.append((total[0], size[0]))
            key, total, size = key[1:], total[1:], size[1:]
        number, rest = np.divmod(key, SPREAD)
        again = 0 if skewed else 1
        right = (rest == 0) & (total == number + again) & (size == 1 + again)
        expect(bool(right.all()), f"the rows of {path.name} are right")
        seen[number] = True
        rows += len(key)
    expect(rows == keys and bool(seen.all()), "every key is there once")
    expect(hot == [(keys, keys)] * skewed, "the key with half the rows is right")


def many_keys(scale: float, *, skewed: bool, on_cluster: bool) -> None:
    keys = int(KEYS * scale)
    name = f"groupby-{'skewed' if skewed else 'distinct'}-{scale:g}"
    folder = kept(name, partial(make_input, keys, skewed))
    size = sum(path.stat().st_size for path in folder.iterdir())
    print(f"  {2 * keys:,} rows, {keys + skewed:,} keys, {size / 1e9:.2f} GB of CSV", flush=True)
    totals = etl.read_csv(folder).groupby("key").agg(total=("value", "sum"), size=("value", "size"))
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        with measured(on_cluster):
            result = totals.write_parquet(Path(scratch, "out"))
        check_output(Path(scratch, "out"), keys, skewed)
    print(f"  right answer, from {len(result.files)} reducers")


class Thousands(etl.Source[int]):
    """A thousand consecutive numbers in each split."""

    def __init__(self, splits: int) -> None:
        self.splits = splits

    @property
    def schema(self) -> pa.Schema:
        return pa.schema({"key": pa.int64()})

    def plan(self) -> range:
        return range(self.splits)

    def read(self, split: int) -> Iterator[pa.Table]:
        yield pa.table({"key": np.arange(1000 * split, 1000 * (split + 1)) // 2})


def many_tasks(scale: float, *, on_cluster: bool) -> None:
    for share in (0.1, 1):
        splits, reducers = (max(2, int(n * share * scale)) for n in (10_000, 200))
        sizes = etl.read(Thousands(splits)).groupby("key", partitions=reducers)
        dataset = sizes.agg(size=("key", "size"))
        layers = {}
        for delayed in dataset.to_delayed():
            layers.update(delayed.dask.layers)
        tasks = [task for layer in layers.values() for task in layer.values()]
        edges = sum(len(task.dependencies) for task in tasks)
        print(f"  {splits:,} splits, {reducers} reducers: {len(tasks):,} tasks, {edges:,} edges")
        with measured(on_cluster):
            key, size = (column.to_numpy() for column in dataset.to_arrow().columns)
        right = np.array_equal(np.sort(key), np.arange(500 * splits)) and bool((size == 2).all())
        expect(right, "every key is there once, with two rows")
    print("  right answers")


CASES: dict[str, Callable[[float], None]] = {
    "distinct": partial(many_keys, skewed=False, on_cluster=True),
    "skewed": partial(many_keys, skewed=True, on_cluster=True),
    "distinct-threads": partial(many_keys, skewed=False, on_cluster=False),
    "tasks": partial(many_tasks, on_cluster=True),
    "tasks-threads": partial(many_tasks, on_cluster=False),
}

if __name__ == "__main__":
    run_cases("benchmarks.groupby_scale", CASES, "50 million keys in 5 GB")
