"""Compare what a contender wrote with what DuckDB works out from the input."""

from functools import cache
from pathlib import Path

import duckdb
import pyarrow.parquet as pq

from benchmarks.breadth.inputs import Inputs
from benchmarks.breadth.job import Job, fill
from benchmarks.harness import WrongOutputError
from benchmarks.peers import quoted


def check(job: Job, inputs: Inputs, out: Path) -> None:
    """Hold the output to the answer in every value, whichever type a contender stored it in."""
    types, expected = _expected(fill(job.answer(), inputs.__getitem__, quoted))
    files = sorted(map(str, out.rglob(job.writer.files))) if out.is_dir() else [str(out)]
    files = [each for each in files if Path(each).is_file() and "/_bookmarks/" not in each]
    if job.writer.decode:
        copies = [f"{out}-{number}.parquet" for number in range(len(files))]
        for file, copy in zip(files, copies, strict=True):
            pq.write_table(job.writer.decode(file), copy)
        files = copies
    output = job.writer.truth.replace("$names", str(list(types)))
    output = output.replace("$types", str(types)).replace("$files", str(files))
    try:
        found = _fingerprint(output, types)
        if job.order:
            pairs = f"SELECT {job.order} < lag({job.order}) OVER () AS falls FROM ({output})"
            if duckdb.sql(f"FROM ({pairs}) WHERE falls LIMIT 1").fetchall():
                raise WrongOutputError(f"its output is not in order of {job.order}")
    except duckdb.Error as error:
        raise WrongOutputError(f"its output cannot be read: {error}") from error
    if found != expected:
        raise WrongOutputError(f"its output comes to {found}, not {expected}")


@cache
def _expected(answer: str) -> tuple[dict[str, str], tuple]:
    rows = duckdb.sql(answer)
    types = dict(zip(rows.columns, map(str, rows.types), strict=True))
    return types, _fingerprint(answer, types)


def _fingerprint(query: str, types: dict[str, str]) -> tuple:
    values = ", ".join(f'"{name}"::{kind}' for name, kind in types.items())
    return duckdb.sql(f"SELECT count(*), sum(hash({values})) FROM ({query})").fetchall()[0]
