import bz2
import io
import itertools
import json
import random

import dask
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import etl
from etl.attempt import Attempt
from etl.formats import bzip2
from tests.formats.reading import put, source_of

BLOCK, END = f"{0x314159265359:048b}", f"{0x177245385090:048b}"


def as_bits(data):
    return f"{int.from_bytes(data):0{8 * len(data)}b}"


def one_stream(texts, lose=None):
    """Make a stream with a block for each text. The blocks begin at any bit."""
    blocks, total = [], 0
    for text in filter(None, texts):
        bits = as_bits(bz2.compress(text))
        blocks.append(block := bits[32 : bits.rindex(END)])
        total = (total << 1 | total >> 31) & 0xFFFFFFFF ^ int(block[48:80], 2)
    bits = "".join(block for i, block in enumerate(blocks) if i != lose) + f"{END}{total:032b}"
    bits += "0" * (-len(bits) % 8)
    return b"BZh9" + int(bits, 2).to_bytes(len(bits) // 8)


def cut(data, places):
    return [data[a:b] for a, b in itertools.pairwise([0, *sorted(places), len(data)])]


def by_split(dataset):
    """Read the first column split by split, and make the job's check."""
    with source_of(dataset).session() as source, Attempt().active() as attempt:
        splits = source.plan()
        rows = [[v for t in source.read(split) for v in t[0].to_pylist()] for split in splits]
        source.check(splits, json.loads(json.dumps(attempt.findings)))
    return rows


def whole(dataset):
    return [row for rows in by_split(dataset) for row in rows]


@st.composite
def archives(draw, alphabet, encoding="utf-8", padding=(0,)):
    data = draw(st.text(alphabet, max_size=40)).encode(encoding)
    places = st.lists(st.integers(0, len(data)), max_size=3)
    streams = [one_stream(cut(each, draw(places))) for each in cut(data, draw(places))]
    return data, b"".join(each + bytes(draw(st.sampled_from(padding))) for each in streams)


@settings(max_examples=150)
@given(
    st.data(),
    st.sampled_from([None, None, "|", "a|", "é|a", "||", "|a|"]),
    st.sampled_from(["utf-8", "utf-8", "utf-8-sig", "cp1252", "utf-16"]),
    st.integers(3, 120),
)
def test_the_splits_together_equal_the_whole(tmp_path, data, delimiter, encoding, size):
    text, packed = data.draw(archives("aé|\r\n", encoding, padding=(0, 0, 5)))
    options = {"delimiter": delimiter, "encoding": "cp1252" if encoding == "cp1252" else "utf-8"}
    split = etl.read_text(put(tmp_path / "f.bz2", packed), split_size=size, **options)
    assert whole(split) == whole(etl.read_text(put(tmp_path / "f", text), **options))


@settings(max_examples=25)
@given(archives("ab\n"), st.integers(25, 90))
def test_splits_and_their_records_are_hadoop_s(hadoop, tmp_path, archive, size):
    path = put(tmp_path / "f.bz2", one_stream([b"first\n"]) + one_stream(cut(archive[0], [9, 20])))
    ours, options = etl.read_text(path, split_size=size), {"max_split_size": size}
    assert [(s.start, s.length) for s in ours.plan()] == [
        (s.start, s.length) for s in hadoop.splits(path, **options)
    ]
    assert by_split(ours) == [[text for _, text in s] for s in hadoop.records(path, **options)]


@pytest.mark.parametrize(("delimiter", "end"), [(None, "\r\n"), ("<>", "<>")])
def test_real_blocks_are_shared_out_as_in_hadoop(hadoop, tmp_path, delimiter, end):
    numbers = random.Random(0)
    text = "".join(f"{numbers.getrandbits(99)}{end}" for _ in range(15_000))
    path = put(tmp_path / "f.bz2", bz2.compress(text.encode(), 1))
    theirs = hadoop.records(
        path, max_split_size=30_000, **({"delimiter": end} if delimiter else {})
    )
    ours = by_split(etl.read_text(path, split_size=30_000, delimiter=delimiter))
    assert ours == [[text for _, text in split] for split in theirs]
    assert sum(map(bool, ours)) > 3


@pytest.mark.parametrize("marker", [BLOCK, END])
@pytest.mark.parametrize("size", [7, 40, 10_000])
def test_a_marker_inside_a_block_is_passed_over(tmp_path, marker, size):
    # A block lists the bytes that it uses as bits, and these bytes spell the marker.
    line = bytes(64 + i for i, bit in enumerate(marker) if bit == "1") + b"\n"
    packed = one_stream([line, line * 2, line[3:] + line])
    assert as_bits(packed).count(marker) > 3
    expected = (line * 3 + line[3:] + line).decode().split("\n")[:-1]
    assert whole(etl.read_text(put(tmp_path / "f.bz2", packed), split_size=size)) == expected


def test_markers_are_found_across_reads(monkeypatch):
    texts = [b"%d\n" % 7**i for i in range(30)]
    for size in range(1, 12):
        monkeypatch.setattr(bzip2, "_READ", size)
        assert b"".join(bzip2.Blocks(io.BytesIO(one_stream(texts))).chunks(1)) == b"".join(texts)


LINES = [b"line %d\n" % i for i in range(5)]


@pytest.mark.parametrize("size", [20, 70, 10_000])
@pytest.mark.parametrize("lose", [0, 2, 4])
def test_a_lost_block_is_noticed(tmp_path, size, lose):
    path = put(tmp_path / "f.bz2", one_stream(LINES) + one_stream(LINES, lose))
    with pytest.raises(etl.EtlError, match=r"f\.bz2.* lacks a block"):
        etl.read_text(path, split_size=size).write_text(tmp_path / "out")
    assert not (tmp_path / "out").exists()
    with pytest.raises(etl.EtlError, match="lacks a block"):
        dask.compute(etl.read_text(path, split_size=size).to_delayed())


@settings(max_examples=150)
@given(st.data(), st.sampled_from([30, 70, 10_000]), st.booleans())
def test_damage_is_an_error_or_changes_nothing(tmp_path, data, size, truncate):
    first = one_stream(LINES[:3])
    packed = bytearray(first + one_stream(LINES[3:]))
    at = data.draw(st.integers(1, len(packed) - 1).filter(lambda at: at != len(first)))
    packed[at] ^= 1 << data.draw(st.integers(0, 7))
    path = put(tmp_path / "f.bz2", bytes(packed[:at] if truncate else packed))
    try:
        lines = whole(etl.read_text(path, split_size=size))
    except etl.EtlError as error:
        lines = str(error)
    unchanged = [line.decode().strip() for line in LINES]
    assert "cut off or damaged" in lines or (lines == unchanged and not truncate)


@pytest.mark.parametrize("bad", [b"\xff\n", b"{oops\n"])
@pytest.mark.parametrize("ask", [lambda d: d.count(), lambda d: d.to_delayed()])
def test_an_error_in_a_later_split_names_its_byte_in_the_text(tmp_path, bad, ask):
    good = [b'{"n": %d}\n' % i * 8_000 for i in range(3, 9)]
    path = put(tmp_path / "f.jsonl.bz2", one_stream([*good, b"\n" + bad]))
    offset = sum(map(len, good)) + 1
    with pytest.raises(etl.EtlError, match=f"byte {offset}: "):
        ask(etl.read_jsonl(path, split_size=250))


def test_json_lines_are_split_and_load_incrementally(tmp_path):
    path = put(
        tmp_path / "in/f.bz2", one_stream(cut(b'{"n": 1}\n' * 9 + b'{"n": 0.5}', [5, 40, 61]))
    )
    rows = etl.read_jsonl(path, split_size=50, incremental=True)
    assert len(rows.plan()) > 3
    assert [rows.write_parquet(tmp_path / "out", mode="append").rows for _ in "ab"] == [10, 0]
    assert etl.read_parquet(tmp_path / "out").to_arrow()["n"].to_pylist() == [1] * 9 + [0.5]


def test_a_file_stays_whole_where_offsets_are_shown(tmp_path):
    path = put(tmp_path / "f.bz2", one_stream([b"a\nb", b"b\n\xff\n", b"c\n"]))
    for options in ({"with_offset": True}, {"on_error": "skip"}):
        plan = etl.read_text(path, split_size=20, **options).plan()
        assert len(plan) == 1
        assert "cannot know what comes before it" in plan.notes[-1]


@pytest.mark.parametrize("name", ["bzip2", "bz2"])
def test_readers_take_both_names_that_the_writers_take(tmp_path, name):
    (path := tmp_path / "rows").write_bytes(bz2.compress(b"n\n1\n"))
    assert etl.read_csv(path, compression=name).to_arrow().to_pydict() == {"n": [1]}
