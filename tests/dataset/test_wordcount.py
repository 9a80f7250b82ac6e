import gzip
import re
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pytest

import etl
from etl.storage import resolve_writable

GCIDE = Path("/usr/share/dictd/gcide.dict.dz")
COUNTERS = [
    "MAP_INPUT_RECORDS",
    "MAP_OUTPUT_RECORDS",
    "REDUCE_INPUT_GROUPS",
    "REDUCE_OUTPUT_RECORDS",
]
ODD = (
    "a\vb c\xa0d e\ff\r\n\n\\N \0 a\0 a \x1c\x85\u3000 é 中文\ttwelve-bytes eight--8\rend 😀 \uffff"
)


def put(url, content):
    store, path = resolve_writable(url)
    with store.create(path) as stream:
        stream.write(content)


def get(url):
    store, path = resolve_writable(url)
    with store.open(path) as stream:
        return stream.read()


@pytest.mark.parametrize("text", ["", " \n\n", ODD])
@pytest.mark.parametrize("split_size", [5, 1000])
def test_counts_do_not_depend_on_the_splits(tmp_path, text, split_size):
    (tmp_path / "in.txt").write_bytes(text.encode())
    counts = etl.wordcount(tmp_path, split_size=split_size)
    expected = sorted(Counter(re.findall("[^ \t\n\r\f]+", text)).items())
    assert [tuple(row.values()) for row in counts.to_arrow().to_pylist()] == expected
    assert counts.schema == pa.schema([pa.field("word", pa.string(), False), ("count", pa.int64())])


@pytest.mark.parametrize("partitions", [1, 4])
def test_each_part_is_hadoops(hadoop, tmp_path, partitions):
    (tmp_path / "in.txt").write_bytes(ODD.encode() * 2)
    theirs = hadoop.wordcount(str(tmp_path / "in.txt"), reducers=partitions)
    counts = etl.wordcount(tmp_path / "in.txt", partitions=partitions)
    result = counts.write_text(tmp_path / "out")
    assert {path.name: path.read_bytes() for path in tmp_path.glob("out/part-*")} == theirs.parts
    for name in [*COUNTERS, "COMBINE_OUTPUT_RECORDS"]:
        assert result.counters[name] == theirs.counters[name]


@pytest.fixture(scope="module")
def dictionary(require, hadoop, tmp_path_factory):
    """The dictionary as UTF-8, and what Hadoop makes of it."""
    require(GCIDE.exists(), "an English dictionary", "`apt-get install dict-gcide`")
    path = tmp_path_factory.mktemp("gcide") / "gcide.txt"
    path.write_bytes(gzip.decompress(GCIDE.read_bytes()).decode("cp1252").encode())
    return path, hadoop.wordcount(str(path))


@pytest.mark.parametrize("scheduler", ["threads", "cluster"])
def test_the_dictionary_is_counted_byte_for_byte_as_by_hadoop(
    request, dictionary, any_dir, scheduler
):
    if scheduler == "cluster":
        request.getfixturevalue("client")
    path, theirs = dictionary
    put(f"{any_dir}/gcide.txt", path.read_bytes())
    counts = etl.wordcount(f"{any_dir}/gcide.txt", split_size="16MiB")
    result = counts.write_text(f"{any_dir}/out")
    assert get(f"{any_dir}/out/part-r-00000") == theirs.output
    assert [result.counters[n] for n in COUNTERS] == [theirs.counters[n] for n in COUNTERS]
