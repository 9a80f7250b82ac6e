"""WordCount on 1 GB of English, written as "word<TAB>count" lines.

The text's only white space is spaces and line feeds, so the peers split on those alone, which is
their fastest way.
"""

import os
import re
from collections import Counter
from functools import partial
from pathlib import Path

from benchmarks import data, peers
from benchmarks.case import OURS, Case, Contender, Job, Target


def prepare(scale: float) -> dict[str, object]:
    return {"text": str(data.english(scale) / "english.txt")}


def ours(job: Job) -> None:
    import etl

    etl.wordcount(job.text).write_text(job.out)


def ours_on_a_cluster(job: Job) -> None:
    from distributed import Client

    workers = {"n_workers": peers.CORES, "threads_per_worker": 1}
    with Client(**workers, host="127.0.0.1", dashboard_address="127.0.0.1:0"):
        ours(job)


def ours_on_one_core(job: Job) -> None:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    ours(job)


def duckdb(job: Job) -> None:
    import duckdb

    lines = (
        f"read_csv({peers.quoted(job.text)}, columns = {{'line': 'VARCHAR'}}, delim = chr(1), "
        "quote = '', escape = '', header = false, auto_detect = false)"
    )
    words = f"SELECT unnest(string_split(line, ' ')) AS word FROM {lines}"
    counts = f"SELECT word, count(*) FROM ({words}) WHERE word <> '' GROUP BY word ORDER BY word"
    duckdb.sql(
        f"COPY ({counts}) TO {peers.quoted(_part(job))} "
        "(FORMAT csv, DELIMITER '\t', QUOTE '', ESCAPE '', HEADER false)"
    )


def polars(job: Job) -> None:
    import polars as pl

    lines = pl.scan_csv(
        job.text, separator="\x01", quote_char=None, has_header=False, schema={"word": pl.String}
    )
    words = lines.select(pl.col("word").str.split(" ")).explode("word").filter(pl.col("word") != "")
    counts = words.group_by("word").len().sort("word")
    counts.sink_csv(_part(job), separator="\t", include_header=False, quote_style="never")


def spark(job: Job) -> None:
    with peers.spark(job) as session:
        lines = session.read.text(peers.uri(job.text))
        words = lines.selectExpr("explode(split(value, ' ')) AS word").where("word <> ''")
        counts = words.groupBy("word").count().coalesce(1).sortWithinPartitions("word")
        counts.selectExpr("concat(word, '\t', count)").write.text(peers.uri(job.out))


def hadoop(job: Job) -> None:
    settings = {
        "mapreduce.task.io.sort.mb": 256,
        "mapreduce.input.fileinputformat.split.minsize": 128 * 2**20,
    }
    main = "org.apache.hadoop.examples.WordCount"
    peers.hadoop(job, main, peers.uri(job.text), peers.uri(job.out), settings=settings)


def dask_bag(job: Job) -> None:
    import dask.bag as db

    words = db.read_text(job.text, blocksize="32MiB", encoding="utf-8").map(str.split).flatten()
    counts = sorted(words.frequencies().compute())
    Path(_part(job)).write_text("".join(f"{word}\t{count}\n" for word, count in counts), "utf-8")


def expected(job: Job) -> int:
    counts: Counter[bytes] = Counter()
    with open(job.text, "rb") as file:
        copies = Counter(iter(partial(file.read, data.dictionary().stat().st_size + 1), b""))
    for text, times in copies.items():
        words = Counter(re.findall(rb"[^ \t\n\r\f]+", text))
        counts.update({word: count * times for word, count in words.items()})
    return summary(counts)


def summary(counts: Counter[bytes]) -> int:
    return hash(b"".join(b"%s\t%d\n" % pair for pair in sorted(counts.items())))


def found(job: Job) -> int:
    (part,) = Path(job.out).glob("part-*")
    return hash(part.read_bytes())


def _part(job: Job) -> str:
    Path(job.out).mkdir()
    return f"{job.out}/part-0"


CASE = Case(
    "wordcount",
    "WordCount on 1 GB of English",
    prepare,
    expected,
    found,
    contenders=(
        Contender(OURS, ours),
        Contender("duckdb", duckdb, "duckdb"),
        Contender("polars", polars, "polars"),
        Contender("spark", spark, "pyspark", slow=True),
        Contender("hadoop", hadoop, "hadoop", slow=True),
        Contender("dask", dask_bag, "dask", slow=True),
        Contender("etl-one-core", ours_on_one_core),
        Contender("etl-cluster", ours_on_a_cluster),
    ),
    targets=(Target(0.55, ("duckdb",)), Target(1 / 7, ("hadoop",))),
)
