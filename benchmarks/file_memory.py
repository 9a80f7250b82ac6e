"""The peak memory of jobs on files that decode to far more than their size.

Each is written to Parquet on two threads, at its base size and at ten times that.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tests.services.daemon import run

CONVERT = """
import pathlib, sys, etl
path, rows = pathlib.Path(sys.argv[1]), int(sys.argv[2])
read = etl.read_parquet if path.suffix == ".parquet" else etl.read_jsonl
try:
    assert read(path).write_parquet(path.with_name("out")).rows == rows
except etl.EtlError as error:
    path.with_name("refusal").write_text(str(error))
"""


def one_of_many_keys(path: Path, rows: int) -> None:
    path.write_text("".join(f'{{"key{n % 1000}":{n % 997}}}\n' for n in range(rows)))


def nested_keys(path: Path, rows: int) -> None:
    lines = (f'{{"a{n % 300}":{{"b{n // 300 % 300}":{n % 997}}}}}\n' for n in range(rows))
    path.write_text("".join(lines))


def repeated_values(path: Path, rows: int) -> None:
    values = [letter * 10_000 for letter in "abcde"]
    column = pa.DictionaryArray.from_arrays(np.arange(rows, dtype=np.int32) % 5, values)
    # Without Arrow's schema the column is plain text, as any other writer would have it.
    pq.write_table(pa.table({"id": np.arange(rows), "body": column}), path, store_schema=False)


INPUTS = {
    "keys": ("each row with one of 1,000 keys", "in.jsonl", one_of_many_keys, 200_000),
    "nested": ("300 x 300 nested keys", "in.jsonl", nested_keys, 90_000),
    "repeats": ("rows that repeat five values of 10 kB", "in.parquet", repeated_values, 200_000),
}


def report(name: str, times: int) -> None:
    title, file, make, rows = INPUTS[name]
    with tempfile.TemporaryDirectory() as folder:
        make(path := Path(folder, file), rows * times)
        job = [sys.executable, "-c", CONVERT, str(path), str(rows * times)]
        command = [sys.executable, "-m", "benchmarks.measure", *job]
        figures = json.loads(run(command, env=os.environ | {"DASK_NUM_WORKERS": "2"}))
        refusal = path.with_name("refusal")
        print(
            f"{figures['peak_mb']:6} MB {figures['cpu_seconds']:7.1f} CPU s  "
            f"{path.stat().st_size / 1e6:.1f} MB of {path.suffix[1:]}, {title}",
            f"(refused: {refusal.read_text()})" if refusal.exists() else "",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.file_memory", description=__doc__)
    parser.add_argument("--only", choices=INPUTS, action="append")
    parser.add_argument("--times", type=int, action="append", help="by default 1 and 10")
    arguments = parser.parse_args()
    for name in arguments.only or INPUTS:
        for times in arguments.times or (1, 10):
            report(name, times)


if __name__ == "__main__":
    main()
