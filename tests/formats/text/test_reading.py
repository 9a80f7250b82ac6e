import bz2
import gzip
import lzma
import re
import tracemalloc
import zlib

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from etl.attempt import Attempt
from etl.errors import EtlError, UsageError
from etl.formats import delimiters, stream
from tests.formats.reading import put, read_all, text_source

CODECS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    "deflate": zlib.compress,
}


def text(path, encoding="utf-8", delimiter=None, **options):
    return text_source(path, encoding=encoding, delimiter=delimiter, with_offset=True, **options)


def records(path, **options):
    return [(row["offset"], row["line"]) for row in read_all(text(path, **options)).to_pylist()]


def lines(path, **options):
    return [line for _, line in records(path, **options)]


def expected_records(content, delimiter, encoding, bom):
    pieces = re.split(f"({re.escape(delimiter)})" if delimiter else "(\r\n|\r|\n)", content)
    found, seen = [], bom
    for line, ending in zip(pieces[::2], [*pieces[1::2], ""], strict=True):
        if line or ending:
            found.append((len(seen.encode(encoding)) if found else 0, line))
        seen += line + ending
    return found


@settings(max_examples=400)
@given(
    # In UTF-16 the last three hold the bytes of LF, and in GB18030 "東" ends in the byte of "|".
    content=st.text("aa\n\n\r||~é東😀\u0a00\u010a\u0d0a", max_size=25),
    delimiter=st.sampled_from([None, None, "|", "||", "|~|", "\n\n", "\r\n", "東", "aa|a"]),
    encoding=st.sampled_from(["utf-8", "utf-8", "utf-16-le", "utf-16-be", "utf-32-be", "gb18030"]),
    bom=st.sampled_from(["", "\ufeff"]),
    split_size=st.sampled_from([1, 1, 2, 3, 5, 11, 1000]),
    chunk=st.sampled_from([1, 2, 3, 7, 1000]),
)
def test_splits_together_equal_the_whole(
    tmp_path, monkeypatch, content, delimiter, encoding, bom, split_size, chunk
):
    monkeypatch.setattr(stream, "CHUNK", chunk)
    monkeypatch.setattr("etl.formats.records.HEAD_SIZE", 4)
    monkeypatch.setattr(delimiters, "_WINDOW", 2)
    (path := tmp_path / "f").write_bytes((bom + content).encode(encoding))
    named = re.sub("-[lb]e", "", encoding) if bom else encoding
    found = records(path, encoding=named, delimiter=delimiter, split_size=split_size)
    assert found == expected_records(content, delimiter, encoding, bom)


@given(
    content=st.text("ab\n\r|~é", max_size=30),
    bom=st.sampled_from(["", "\ufeff"]),
    delimiter=st.sampled_from([None, "|", "|~"]),
    size=st.integers(4, 12),
)
def test_each_split_has_the_records_and_offsets_of_hadoop(
    hadoop, tmp_path, content, bom, delimiter, size
):
    (path := tmp_path / "f").write_bytes(f"{bom}x{content}".encode())
    source = text(path, delimiter=delimiter, max_split_size=size)
    ours = [
        [(row["offset"], row["line"]) for table in source.read(split) for row in table.to_pylist()]
        for split in source.plan()
    ]
    extra = {"delimiter": delimiter} if delimiter else {}
    assert ours == hadoop.records(path, max_split_size=size, **extra)


def test_utf_16_larger_than_a_split_gives_every_row_in_parallel(any_dir):
    rows = [f"第{n}行\u0a0a" for n in range(3000)]
    path = put(f"{any_dir}/wide.txt", "\r\n".join(rows).encode("utf-16"))
    assert len(text(path, encoding="utf-16", split_size=9999).plan()) > 4
    assert lines(path, encoding="utf-16", split_size=9999) == rows


@pytest.mark.parametrize("encoding", ["cp1252", "cp037", "shift_jis", "iso2022_jp", "utf-8-sig"])
def test_other_encodings(tmp_path, encoding):
    rows = ["café" if encoding.startswith("cp") else "表示", "", "x"]
    path = put(tmp_path / "f", "\n".join(rows).encode(encoding))
    assert lines(path, encoding=encoding, split_size=2) == rows


def test_wide_text_without_a_mark_needs_its_byte_order(tmp_path):
    with pytest.raises(EtlError, match="no byte order mark"):
        lines(put(tmp_path / "bare", "a\nb".encode("utf-16-be")), encoding="utf-16")


@pytest.mark.parametrize("ending", CODECS)
def test_every_stream_of_an_archive_is_read_as_one_split(any_dir, ending):
    path = put(f"{any_dir}/f.{ending}", b"".join(map(CODECS[ending], [b"a\nb", b"", b"c\nd\n"])))
    assert len(text(path, split_size=1).plan()) == 1
    assert records(path, split_size=1) == [(0, "a"), (2, "bc"), (5, "d")]


@pytest.mark.parametrize("ending", CODECS)
@pytest.mark.parametrize("damage", [lambda d: d[:-5], lambda d: d[:9], lambda d: d + b"junk" + d])
def test_a_damaged_archive_is_an_error_even_when_skipping(tmp_path, ending, damage):
    path = put(tmp_path / f"f.{ending}", damage(CODECS[ending](b"line\n" * 1000)))
    with pytest.raises(EtlError, match=rf"f\.{ending}, at or before byte \d+: .*cut off"):
        lines(path, on_error="skip")


def test_padding_between_xz_streams_hides_no_rows(tmp_path):
    path = put(tmp_path / "f.xz", lzma.compress(b"a\n") + bytes(8) + lzma.compress(b"b\n"))
    assert lines(path) == ["a", "b"]


def test_compression_can_be_named_or_turned_off(tmp_path):
    assert lines(put(tmp_path / "f", gzip.compress(b"a")), compression="gzip") == ["a"]
    assert lines(put(tmp_path / "f.gz", b"a"), compression=None) == ["a"]
    with pytest.raises(EtlError, match="looks like gzip"):
        lines(tmp_path / "f")
    with pytest.raises(EtlError, match="Unpack it first"):
        lines(put(tmp_path / "f.7z", b"7z"))


def peak_memory(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_large_archive_streams_in_bounded_memory(tmp_path):
    source = text(put(tmp_path / "f.gz", gzip.compress((b"x" * 99 + b"\n") * 10_000) * 100))
    (split,) = source.plan()
    counts = []
    assert peak_memory(lambda: counts.extend(map(len, source.read(split)))) < 25e6
    assert sum(counts) == 1_000_000


def test_an_endless_record_is_refused_in_bounded_memory(tmp_path):
    path = put(tmp_path / "f.gz", gzip.compress(b"ok\n") + gzip.compress(b"x" * 2**20) * 2000)

    def refused():
        with pytest.raises(EtlError, match=r"byte 3: .* 4,194,304 bytes.*max_record_size"):
            lines(path, max_record_size="4MiB")

    assert peak_memory(refused) < 40e6


@pytest.mark.parametrize("split_size", [1, 4, 100])
def test_the_record_limit_is_exact(tmp_path, split_size):
    path = put(tmp_path / "f", "a\r\n12345\r\nb")
    assert lines(path, max_record_size=5, split_size=split_size) == ["a", "12345", "b"]
    with pytest.raises(EtlError, match="byte 3"):
        lines(path, max_record_size=4, split_size=split_size)


@pytest.mark.parametrize("split_size", [1, 100])
@pytest.mark.parametrize(("encoding", "ending"), [("utf-8", "\n"), ("gbk", "\n"), ("gbk", "|")])
def test_invalid_bytes_are_an_error_or_set_aside(tmp_path, split_size, encoding, ending):
    path = put(tmp_path / "f", ending.encode().join([b"ok", b"\xffad", b"fine"]))
    options = {"encoding": encoding, "delimiter": ending, "split_size": split_size}
    with pytest.raises(EtlError, match=f"f, byte 3: .*0xff is not valid {encoding}"):
        lines(path, **options)
    rejected = []
    with Attempt(on_reject=rejected.append).active() as attempt:
        assert records(path, on_error="skip", **options) == [(0, "ok"), (7, "fine")]
    assert [(each.offset, each.record) for each in rejected] == [(3, b"\xffad")]
    assert attempt.counters == {"REJECTED_RECORDS": 1, "BYTES_READ": 11}


def test_with_path_names_each_row_s_file(any_dir):
    paths = [put(f"{any_dir}/{name}", "x") for name in "ab"]
    assert read_all(text_source(any_dir, with_path=True))["path"].to_pylist() == paths


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"encoding": "klingon"}, "no encoding"),
        ({"encoding": "hex"}, "no encoding"),
        ({"delimiter": ""}, "delimiter="),
        ({"delimiter": "東", "encoding": "cp1252"}, "delimiter="),
        ({"split_size": 0}, "split_size="),
        ({"split_size": "big"}, "split_size="),
        ({"split_size": 1, "max_split_size": 2}, "leave them out"),
        ({"splitsize": 1}, 'Did you mean "split_size"'),
        ({"on_error": "ignore"}, "raise, skip"),
        ({"compression": "rar"}, "no compression"),
    ],
)
def test_wrong_options_are_refused_at_once(options, message):
    with pytest.raises(UsageError, match=message):
        text("anywhere", **options)


@pytest.mark.parametrize("ending", ["gz", "deflate", "xz", "zst"])
def test_an_archive_that_is_cut_off_anywhere_is_an_error(tmp_path, ending):
    packed = CODECS[ending](b"line\n" * 1000)
    for size in range(1, len(packed)):
        with pytest.raises(EtlError, match="cut off"):
            lines(put(tmp_path / f"f.{ending}", packed + packed[:size]))


@pytest.mark.parametrize(("ending", "at"), [("gz", -1), ("gz", -5), ("deflate", -1), ("xz", -30)])
def test_a_wrong_checksum_is_an_error(tmp_path, ending, at):
    packed = bytearray(CODECS[ending](b"line\n" * 1000))
    packed[at] ^= 1
    with pytest.raises(EtlError, match="damaged"):
        lines(put(tmp_path / f"f.{ending}", bytes(packed)))
