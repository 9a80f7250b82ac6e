"""Sorts and joins of more rows than fit in memory, with every row of the answers checked.

    python -m benchmarks.shuffle_scale [--scale 0.1] [CASE ...]

Each case is a process of its own. At scale 1 the orders take 5 GB in memory and the customers 2 GB.
Their Parquet files take 2 GB under .data/, and a case needs 10 GB more while it runs.
"""

import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import etl
from benchmarks.data import kept
from benchmarks.scale import expect, measured, run_cases
from etl.values.arrays import Vector

ORDERS, CUSTOMERS = 50_000_000, 20_000_000
ROWS_PER_FILE = 10_000_000
ROWS_PER_GROUP = 1 << 20  # pyarrow's default
STEP = 1_000_003  # a prime, so that row * STEP % keys scatters the keys over the rows
NOBODY = -1
PHRASES = pa.array([f"phrase {n:04} of the many that a row here may hold" for n in range(4096)])


def scrambled(rows: Vector, salt: int) -> Vector:
    bits = (rows.astype(np.uint64) + salt) * 0x9E3779B97F4A7C15
    return ((bits ^ bits >> 29) * 0xBF58476D1CE4E5B9 >> 1).astype(np.int64)


def codes(rows: Vector, salt: int) -> pa.Array:
    """Return text of 12 digits that hardly compresses."""
    return pa.array(10**11 + scrambled(rows, salt) % (9 * 10**11)).cast(pa.string())


def orders(customers: int, rows: Vector) -> pa.Table:
    """Each order has a customer. By `hot_customer`, every other one has customer 0.

    By `once`, only order 0 has that customer, so that a key which half the customers share gives no
    more rows than they are.
    """
    customer = rows * STEP % customers
    return pa.table(
        {
            "order": rows,
            "customer": customer,
            "hot_customer": np.where(rows % 2, 0, customer),
            "once": np.where((customer == 0) & (rows > 0), NOBODY, customer),
            "code": codes(rows, 1),
            "note": PHRASES.take(scrambled(rows, 2) % len(PHRASES)),
        }
    )


def customers(rows: Vector) -> pa.Table:
    """By `hot_id`, every other customer is number 0."""
    return pa.table(
        {
            "id": rows,
            "hot_id": np.where(rows % 2, 0, rows),
            "number": rows,
            "balance": scrambled(rows, 3) % 10**7,
            "phone": codes(rows, 4),
            "remark": PHRASES.take(scrambled(rows, 5) % len(PHRASES)),
        }
    )


def write_files(make: Callable[[Vector], pa.Table], count: int, folder: Path) -> None:
    folder.mkdir()
    for first in range(0, count, ROWS_PER_FILE):
        last = min(first + ROWS_PER_FILE, count)
        with pq.ParquetWriter(folder / f"{first:012}.parquet", make(np.arange(0)).schema) as writer:
            for start in range(first, last, ROWS_PER_GROUP):
                writer.write_table(make(np.arange(start, min(start + ROWS_PER_GROUP, last))))


def stored(name: str, make: Callable[[Vector], pa.Table], count: int) -> Path:
    """Make the files in another process, or their rows would count toward this one's peak."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        folder = kept(
            f"shuffle-{name}-{count}", lambda to: pool.submit(write_files, make, count, to).result()
        )
    in_memory = count * make(np.arange(1000)).nbytes / 1000
    on_disk = sum(path.stat().st_size for path in folder.iterdir())
    print(f"  {count:,} {name}: {in_memory / 1e9:.2f} GB, {on_disk / 1e9:.2f} GB of Parquet")
    return folder


def written(dataset: etl.Dataset, beside: Path, on_cluster: bool) -> Iterator[pa.Table]:
    """Time a write, and then yield its rows in the order of the parts' names."""
    with tempfile.TemporaryDirectory(dir=beside.parent) as scratch:
        with measured(on_cluster):
            dataset.write_parquet(Path(scratch, "out"))
        parts = sorted(Path(scratch, "out").glob("part-*"))
        print(f"  {len(parts)} parts", flush=True)
        for part in parts:
            yield from (pa.table(batch) for batch in pq.ParquetFile(part).iter_batches())


def expect_rows(table: pa.Table, made: pa.Table) -> None:
    for name in set(made.column_names) & set(table.column_names):
        expect(table[name].equals(made[name]), f"the values of {name} are right")


def sort(scale: float, *, key: str, on_cluster: bool = True) -> None:
    count, make = int(ORDERS * scale), partial(orders, int(CUSTOMERS * scale))
    folder = stored("orders", make, count)
    seen, total, last = np.zeros(count, bool), 0, make(np.arange(0))
    for table in written(etl.read_parquet(folder).sort(key), folder, on_cluster):
        rows = table["order"].to_numpy()
        expect(table.schema.equals(last.schema), "every column is there")
        expect_rows(table, make(rows))
        both = pa.concat_tables([last, table])
        order = pc.sort_indices(both, [(key, "ascending"), ("order", "ascending")])
        expect(np.array_equal(order, np.arange(len(both))), "rows are in order, ties as they came")
        seen[rows], total, last = True, total + len(table), table[-1:]
    expect(total == count and bool(seen.all()), "every row is there once")
    print("  right answer")


def join(scale: float, *, left_on: str, right_on: str, on_cluster: bool = True) -> None:
    count, others = int(ORDERS * scale), int(CUSTOMERS * scale)
    make = partial(orders, others)
    left, right = stored("orders", make, count), stored("customers", customers, others)
    joined = etl.read_parquet(left).join(
        etl.read_parquet(right), left_on=left_on, right_on=right_on
    )
    # One side of each pair tells the other: order 0 alone can meet several customers.
    seen, total = np.zeros(count + others, bool), 0
    for table in written(joined, left, on_cluster):
        rows, numbers = table["order"].to_numpy(), table["number"].to_numpy()
        ours, theirs = make(rows), customers(numbers)
        expect(set(table.column_names) >= {*ours.column_names, "phone", "remark"}, "rows are whole")
        expect_rows(table, ours)
        expect_rows(table, theirs)
        expect(ours[left_on].equals(theirs[right_on]), "the keys of each pair are equal")
        seen[np.where(rows == 0, count + numbers, rows)] = True
        total += len(table)
    pairs = int(key_counts(left, left_on, others) @ key_counts(right, right_on, others))
    expect(total == seen.sum() == pairs, "every pair is there once")
    print(f"  right answer, of {total:,} rows")


def key_counts(folder: Path, column: str, keys: int) -> Vector:
    counts = np.zeros(keys, np.int64)
    for path in folder.iterdir():
        values = pq.read_table(path, columns=[column])[column].to_numpy()
        counts += np.bincount(values[values != NOBODY], minlength=keys)
    return counts


CASES: dict[str, Callable[[float], None]] = {
    "sort": partial(sort, key="code"),
    "sort-skewed": partial(sort, key="hot_customer"),
    "join": partial(join, left_on="customer", right_on="id"),
    "join-skewed-large": partial(join, left_on="hot_customer", right_on="id"),
    "join-skewed-small": partial(join, left_on="once", right_on="hot_id"),
    "sort-threads": partial(sort, key="code", on_cluster=False),
    "join-threads": partial(join, left_on="customer", right_on="id", on_cluster=False),
}

if __name__ == "__main__":
    run_cases("benchmarks.shuffle_scale", CASES, "5 GB of orders and 2 GB of customers")
