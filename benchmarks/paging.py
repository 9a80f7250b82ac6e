"""Offset pages beside key ranges as a table grows. It needs ETL_POSTGRES_URL.

Each figure is the median of three jobs in this process, in pages of 50,000 rows to the local disk.
"""

import statistics
import tempfile

from tabulate import tabulate

import etl
from benchmarks import data

SCALES = (0.25, 1, 4)


def seconds(url: str, scale: float, paging: str) -> float:
    table = data.cells_table(url, scale)
    pages = etl.read_sql(url, table, columns=["int_id"], rows_per_split=50_000, paging=paging)
    with tempfile.TemporaryDirectory() as folder:
        results = [pages.write_text(f"{folder}/{run}") for run in range(3)]
    assert all(result.rows == data.cell_rows(scale) for result in results)
    return statistics.median(result.seconds for result in results)


if __name__ == "__main__":
    url = data.server("ETL_POSTGRES_URL")
    rows = [
        [f"{data.cell_rows(scale):,}", *(seconds(url, scale, way) for way in ("range", "offset"))]
        for scale in SCALES
    ]
    print(tabulate(rows, ["Rows", "Key ranges, s", "Offsets, s"], "pipe", floatfmt=".2f"))
