"""What a night costs once the output exists: a small merge, and a mirror of TPC-H's lineitem.

The mirror needs ETL_POSTGRES_URL, or with --database mariadb ETL_MYSQL_URL. Its runs are whole
processes that take turns with a full import, and each figure is the median.
"""

import argparse
import json
import shutil
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from tabulate import tabulate

import etl
from benchmarks import data
from tests.services.daemon import run

SERVERS = {"postgres": "ETL_POSTGRES_URL", "mariadb": "ETL_MYSQL_URL"}
MOST_REWRITTEN = 0.1
MOST_OF_IMPORT = 0.5

IMPORT = (
    "import etl, sys; etl.read_sql(*sys.argv[1:3]).write_parquet(sys.argv[3], mode='overwrite')"
)
MIRROR = """
import etl, sys
etl.read_sql(*sys.argv[1:3], incremental=True).write_parquet(
    sys.argv[3], mode="merge", key=["l_orderkey", "l_linenumber"], deletes="remove"
)
"""


def sizes(folder: Path) -> dict[tuple[Path, int], int]:
    """The size of each file in a folder, by its path and the time it was written."""
    found = {path: path.stat() for path in folder.rglob("*") if path.is_file()}
    return {(path, status.st_mtime_ns): status.st_size for path, status in found.items()}


def orders(ids: np.ndarray, seed: int) -> pa.Table:
    random = np.random.default_rng(seed)
    customers = pa.array(random.integers(10**6, size=len(ids)))
    note = pc.binary_join_element_wise("customer", customers.cast("string"), " ")
    return pa.table({"id": ids, "amount": random.random(len(ids)), "note": note})


def small_merges(folder: Path, rows: int) -> None:
    """Merge 100 neighbouring keys twice: into an output that a plain write made, and again."""
    with pq.ParquetWriter(folder / "all.parquet", orders(np.arange(1), 0).schema) as writer:
        for ids in np.array_split(np.arange(rows), max(1, rows // 10**6)):
            writer.write_table(orders(ids, int(ids[0])))
    source, table = etl.read_parquet(folder / "all.parquet"), []
    for first, options in (("write", {}), ("merge", {"mode": "merge", "key": "id"})):
        out = folder / first
        table.append([f"The first {first}", source.write_parquet(out, **options).seconds, None])
        for start in (rows // 3, rows // 2):
            changed = orders(np.arange(start, start + 100), 1)
            pq.write_table(changed, folder / "changed.parquet")
            before = sizes(out)
            result = etl.read_parquet(folder / "changed.parquet").write_parquet(
                out, mode="merge", key="id"
            )
            written = sum(size for file, size in sizes(out).items() if file not in before)
            table.append(["then 100 keys", result.seconds, written / sum(before.values())])
            merged = etl.read_parquet(out).filter(pc.field("id").isin(changed["id"])).to_arrow()
            assert merged.sort_by("id") == changed
            assert etl.verify(out).rows == rows
    print(tabulate(table, [f"{rows:,} rows", "Seconds", "Share of bytes"], "pipe", floatfmt=".3f"))
    # A plain write has a part for each split, however large, and a merge rewrites parts whole.
    worst = max(share for *_, share in table[-2:])
    outcome = "met" if worst < MOST_REWRITTEN else "MISSED"
    print(f"\nTarget {outcome}: {worst:.1%} of a merged output.\n")


def mirror(folder: Path, url: str, scale: float, runs: int) -> None:
    """Time a full import beside a mirror's first night, a quiet night and one with changes."""
    table, figures = data.lineitem_table(url, scale), defaultdict(list)

    def timed(name: str, program: str, out: str) -> None:
        job = [sys.executable, "-c", program, url, table, str(folder / out)]
        figures[name].append(json.loads(run([sys.executable, "-m", "benchmarks.measure", *job])))

    for _ in range(runs):
        timed("A full import", IMPORT, "import")
        shutil.rmtree(folder / "mirror", ignore_errors=True)
        timed("The mirror's first run", MIRROR, "mirror")
        before = sizes(folder / "mirror")
        timed("Nothing changed", MIRROR, "mirror")
        assert sizes(folder / "mirror") == before
        with data.connect(url) as connection:
            sql, few = connection.exec_driver_sql, "l_orderkey BETWEEN 10000 AND 11000"
            sql(f"CREATE TEMPORARY TABLE saved AS SELECT * FROM {table} WHERE {few}")
            try:
                sql(f"DELETE FROM {table} WHERE {few} AND l_linenumber = 1")
                sql(f"UPDATE {table} SET l_tax = l_tax + 1 WHERE {few}")
                timed("1,000 neighbouring rows updated or deleted", MIRROR, "mirror")
                expected = sql(f"SELECT COUNT(*), SUM(l_tax) FROM {table}").one()
            finally:
                sql(f"DELETE FROM {table} WHERE {few}")
                sql(f"INSERT INTO {table} SELECT * FROM saved")
        taxes = etl.read_parquet(folder / "mirror").select("l_tax").to_arrow()["l_tax"]
        assert (len(taxes), pc.sum(taxes).as_py()) == tuple(expected)
    seconds = {
        name: statistics.median(r["seconds"] for r in each) for name, each in figures.items()
    }
    full = seconds["A full import"]
    rows = [
        [name, seconds[name], seconds[name] / full, max(r["peak_mb"] for r in each)]
        for name, each in figures.items()
    ]
    print(tabulate(rows, [table, "Seconds", "Of an import", "Peak MB"], "pipe", floatfmt=".2f"))
    share = seconds["Nothing changed"] / full
    print(f"\nTarget {'met' if share <= MOST_OF_IMPORT else 'MISSED'}: {share:.2f} of an import.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.second_night", description=__doc__)
    parser.add_argument("--only", choices=("merge", "mirror"))
    parser.add_argument("--database", choices=SERVERS, default="postgres")
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.only != "mirror":
            small_merges(Path(folder), int(20_000_000 * arguments.scale))
        if arguments.only != "merge":
            url = data.server(SERVERS[arguments.database])
            mirror(Path(folder), url, arguments.scale, arguments.runs)


if __name__ == "__main__":
    main()
