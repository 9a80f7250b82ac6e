import os

import pytest

from tests.services.daemon import ServiceError


def test_the_oracle_counts_words(hadoop, tmp_path):
    (tmp_path / "poem.txt").write_text("to be or\nnot to bé\n", encoding="utf-8")
    result = hadoop.wordcount(tmp_path)
    assert result.parts == {"part-r-00000": "be\t1\nbé\t1\nnot\t1\nor\t1\nto\t2\n".encode()}
    assert result.counters["MAP_OUTPUT_RECORDS"] == 6


def test_the_oracle_splits_and_reads(hadoop, tmp_path):
    file = tmp_path / "lines"
    file.write_bytes(b"abc\ndef\nghi\n")
    assert [split[1:3] for split in hadoop.splits(file, max_split_size=6)] == [(0, 6), (6, 6)]
    assert hadoop.records(file, max_split_size=6) == [[(0, "abc"), (4, "def")], [(8, "ghi")]]


def test_the_oracle_passes_on_a_refusal(hadoop, tmp_path):
    with pytest.raises(ServiceError, match="does not exist"):
        hadoop.splits(tmp_path / "missing")


def test_the_cluster_has_two_worker_processes(client):
    assert len(set(client.run(os.getpid).values()) - {os.getpid()}) == 2
