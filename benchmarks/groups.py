"""Time distinct, top and window against DuckDB and Polars, from Parquet files to Arrow in memory.

python -m benchmarks.groups --rows 5000000
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Sized
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

import etl

_FILES = 4
_TRIES = 3

Contenders = dict[str, Callable[[], Sized]]


def write_input(folder: Path, rows: int, keys: int) -> None:
    random = np.random.default_rng(keys)
    for number, ids in enumerate(np.array_split(np.arange(rows), _FILES)):
        key = random.integers(0, keys, len(ids))
        columns = {
            "id": ids,
            "key": key,
            "name": pa.array(key + 10**9).cast(pa.string()),
            "day": random.integers(0, 1000, len(ids)),
            "amount": random.integers(0, 10**6, len(ids)),
        }
        pq.write_table(pa.table(columns), folder / f"{number}.parquet")


def cases(folder: Path) -> dict[str, Contenders]:
    ours, frame = etl.read_parquet(folder), pl.scan_parquet(folder)
    amount = pl.col("amount")

    def case(dataset: etl.Dataset, sql: str, lazy: pl.LazyFrame) -> Contenders:
        query = sql.format(t=f"'{folder}/*.parquet'")
        return {
            "dask-etl": dataset.to_arrow,
            "DuckDB": lambda: duckdb.sql(query).to_arrow_table(),
            "Polars": lazy.collect,
        }

    return {
        "limit": case(ours.limit(10), "FROM {t} LIMIT 10", frame.head(10)),
        "distinct rows": case(
            ours.select("key", "name").distinct(),
            "SELECT DISTINCT key, name FROM {t}",
            frame.select("key", "name").unique(),
        ),
        "distinct by text": case(
            ours.distinct("name"),
            "SELECT DISTINCT ON (name) * FROM {t} ORDER BY name, id",
            frame.unique("name", keep="first"),
        ),
        "top 3": case(
            ours.groupby("key").top(3, by="amount"),
            "FROM {t} QUALIFY row_number() OVER (PARTITION BY key ORDER BY amount DESC, id) <= 3",
            frame.filter(amount.rank("ordinal", descending=True).over("key") <= 3),
        ),
        "lag and running sum": case(
            ours.groupby("key").window(
                order_by="day",
                before="lag(amount)",
                total="sum(amount) over (rows unbounded preceding)",
            ),
            "SELECT *, lag(amount) OVER w, (sum(amount) OVER w)::BIGINT FROM {t} "
            "WINDOW w AS (PARTITION BY key ORDER BY day, id)",
            frame.with_columns(
                before=amount.shift().over("key", order_by="day"),
                total=amount.cum_sum().over("key", order_by="day"),
            ),
        ),
    }


def race(contenders: Contenders) -> str:
    """Take turns, and give each one's best time with its processor time."""
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in contenders}
    sizes = set()
    for name, run in [*contenders.items()] * _TRIES:
        wall, cpu = time.perf_counter(), time.process_time()
        sizes.add(len(run()))
        times[name].append((time.perf_counter() - wall, time.process_time() - cpu))
    if len(sizes) > 1:
        raise SystemExit(f"The contenders disagree on the number of rows: {sizes}")
    return ", ".join("{} {:.2f} s ({:.2f} CPU)".format(name, *min(times[name])) for name in times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    rows = parser.parse_args().rows
    for keys in 100, rows // 5:
        with tempfile.TemporaryDirectory() as folder:
            write_input(Path(folder), rows, keys)
            for name, contenders in cases(Path(folder)).items():
                print(f"{keys:,} keys, {name}: {race(contenders)}", flush=True)


if __name__ == "__main__":
    main()
