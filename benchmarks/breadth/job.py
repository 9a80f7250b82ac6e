"""A job is a reader, a verb and a writer, each spelled for every contender that has it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Part:
    """One stage of a job, as code for this package, its command line, DuckDB and Polars.

    None says that a contender has no such stage. `$name` stands for one of the `Inputs`, and
    `$out` for the output.

    A reader's `sql` is the relation `rows`, a verb's the query on it, and a writer's the statement
    that stores `{query}`. `truth` stands in for `sql` where the right answer is worked out, and a
    writer's reads its output back. If DuckDB cannot, `decode` first reads each file into Arrow.
    `files` matches the names of those in the output that hold rows.
    """

    etl: str
    cli: str | None = None
    sql: str | None = None
    polars: str | None = None
    truth: str | None = None
    decode: Callable[[str], Any] | None = None
    files: str = "[!._]*"


PARQUET = Part("read_parquet($parquet)", "$parquet", "FROM $parquet", "scan_parquet($parquet)")
UNCHANGED = Part("", "", "FROM rows", "")
TO_PARQUET = Part(
    ".write_parquet($out)",
    "",
    "COPY ({query}) TO $out (FORMAT parquet)",
    ".sink_parquet($out, compression='snappy')",
    "FROM read_parquet($files, hive_partitioning = true)",
)


@dataclass(frozen=True)
class Job:
    """What is timed. A part that is not given is Parquet in, nothing, or Parquet out.

    `target` is the most that we may take on the large input, as a share of the best peer's time,
    or of that of the peer that it is set `against`.
    `share` shrinks an input that is slow to make. `before` is run first, untimed, to make the
    output that ours finds. `order` names the columns by which the output must be sorted.
    `whole` has the code of contenders that are not made of the parts.
    """

    name: str
    reader: Part = PARQUET
    verb: Part = UNCHANGED
    writer: Part = TO_PARQUET
    target: float | None = None
    against: str | None = None
    share: float = 1
    before: str | None = None
    order: str | None = None
    whole: dict[str, str] = field(default_factory=dict)

    def code(self) -> dict[str, str]:
        """Return each contender's program: arguments for `cli`, and Python for the others."""
        reader, verb, writer = parts = self.reader, self.verb, self.writer
        code = {"etl": f"import etl; result = etl.{''.join(part.etl for part in parts)}"}
        if None not in (flags := [part.cli for part in parts]):
            code["cli"] = "convert {} $out {} {}".format(*flags)
        if reader.sql and verb.sql and writer.sql:
            code["duckdb"] = writer.sql.format(query=f"{_rows(reader.sql)} {verb.sql}")
        if None not in (calls := [part.polars for part in parts]):
            code["polars"] = f"import polars as pl; result = pl.{''.join(calls)}"
        return code | self.whole

    def answer(self) -> str:
        """Return a query for the rows that the output should have."""
        return f"{_rows(self.reader.truth or PARQUET.sql)} {self.verb.truth or self.verb.sql}"


def fill(code: str, value: Callable[[str], str], quote: Callable[[str], str]) -> str:
    """Put a quoted value in the place of each `$name`."""
    return re.sub(r"\$(\w+)", lambda name: quote(value(name[1])), code)


def _rows(relation: str) -> str:
    return f"WITH rows AS NOT MATERIALIZED ({relation})"
