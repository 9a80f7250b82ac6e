"""`etl demo`: both headline jobs, on data that it makes itself."""

import itertools
import random
import sqlite3
import tempfile
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path

import click

import etl
from etl.cli.common import echo_json, json_option, result_record, scheduler_option
from etl.errors import EtlError

_PAGE = 50_000
_WORDS = "the a row of each table is read once and every value stays exact in one split or page"
_rows_option = click.Option(
    ["--rows"], type=click.IntRange(1), default=1_000_000, help="Table size (a million)."
)


@click.command(params=[_rows_option, scheduler_option, json_option])
@click.argument("folder", required=False, type=click.Path(file_okay=False, path_type=Path))
def demo(folder: Path | None, rows: int, scheduler: str | None, as_json: bool) -> None:
    """Run a table import and WordCount, on SQLite and the local disk.

    The data and the results go into a new folder inside FOLDER, or else are removed at the end.

    \b
    Examples:
      etl demo
      etl demo scratch --rows 100000
    """

    def say(text: object = "") -> None:
        if not as_json:
            click.echo(text)

    with ExitStack() as stack:
        stack.enter_context(etl.connect(scheduler))
        home = _home(folder, stack)

        say(f"1. A table of {rows:,} rows, in pages of {_PAGE:,}, into one text file\n")
        url = _make_table(home / "cells.db", rows)
        pages = etl.read_sql(url, "tpa_sts_cell_ne", columns=["int_id"], rows_per_split=_PAGE)
        say(pages.plan())
        table = pages.write_text(home / "cells.txt", single_file=True)
        say(f"\n{table}\n")
        ids = (home / "cells.txt").read_text().splitlines()
        _require(ids == [str(n) for n in range(1, rows + 1)], "cells.txt differs from the table")
        say(f"cells.txt runs from {ids[0]} to {ids[-1]}: every row once, in order.")

        say("\n2. WordCount over a folder of text files\n")
        expected = _make_books(home / "books", lines=max(1, rows // 20))
        words = etl.wordcount(home / "books").write_text(home / "wordcount")
        say(f"{words}\n")
        lines = (home / "wordcount" / "part-r-00000").read_text().splitlines()
        counts = Counter({word: int(count) for word, count in map(str.split, lines)})
        _require(counts == expected, "the word counts are wrong")
        for word, count in counts.most_common(5):
            say(f"  {word:8}{count:>9,}")
        say(f"\nAll {len(counts)} counts agree with Python's own.")

        say(f"\nThe files are in {home}." if folder else "\nTo keep the files: etl demo FOLDER")
    if as_json:
        echo_json({"table": result_record(table), "wordcount": result_record(words)})


def _home(folder: Path | None, stack: ExitStack) -> Path:
    """Make a folder of the demo's own, so that no file of the user's is ever replaced."""
    if folder is None:
        return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="etl-demo-")))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix="etl-demo-", dir=folder.resolve()))
    except OSError as error:
        raise EtlError(f"Cannot write in {folder}: {error.strerror}.") from None


def _make_table(path: Path, rows: int) -> str:
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE tpa_sts_cell_ne (int_id INTEGER PRIMARY KEY, name TEXT)")
        database.execute(
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?) "
            "INSERT INTO tpa_sts_cell_ne SELECT i, 'cell ' || i FROM n",
            [rows],
        )
    return f"sqlite:///{path}"


def _make_books(folder: Path, lines: int) -> Counter[str]:
    """Write four files of words that follow Zipf's law, and return the true counts."""
    folder.mkdir()
    vocabulary, chance = _WORDS.split(), random.Random(0)
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(vocabulary) + 1)))
    counts: Counter[str] = Counter()
    for number in range(4):
        words = chance.choices(vocabulary, cum_weights=weights, k=5 * lines)
        counts.update(words)
        text = "".join(" ".join(words[n : n + 5]) + "\n" for n in range(0, len(words), 5))
        (folder / f"book-{number}.txt").write_text(text)
    return counts


def _require(condition: bool, fault: str) -> None:
    if not condition:
        raise EtlError(f"The demo failed its own check: {fault}.")
