import os
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from etl.errors import EtlError, UsageError
from etl.formats.options import parse_size
from etl.storage import resolve, staging
from etl.storage.base import MissingPathError
from tests.formats.reading import put, read_all, text_source


def plan(paths, **options):
    return text_source(paths, **options).plan()


def names(folder, pattern="", **options):
    return [s.path.removeprefix(f"{folder}/") for s in plan(f"{folder}/{pattern}", **options)]


@pytest.mark.parametrize(
    ("size", "options", "lengths"),
    [
        (0, {}, [0]),
        (55, {"split_size": 50}, [55]),
        (56, {"split_size": 50}, [50, 6]),
        (105, {"max_split_size": 50}, [50, 55]),
        (100, {"min_split_size": 60, "max_split_size": 10}, [60, 40]),
        (80 << 20, {}, [32 << 20, 32 << 20, 16 << 20]),
        (80 << 20, {"max_split_size": "1GiB"}, [32 << 20, 32 << 20, 16 << 20]),
        (80 << 20, {"split_size": "64MiB"}, [64 << 20, 16 << 20]),
    ],
)
def test_split_lengths(tmp_path, size, options, lengths):
    os.truncate(path := put(tmp_path / "f"), size)
    assert [split.length for split in plan(path, **options)] == lengths


@given(size=st.integers(0, 700), least=st.integers(1, 60), most=st.integers(1, 200))
def test_splits_are_hadoop_s(hadoop, tmp_path, size, least, most):
    path = put(tmp_path / "f", bytes(size))
    options = {"min_split_size": least, "max_split_size": most}
    theirs = [(split.start, split.length) for split in hadoop.splits(path, **options)]
    assert [(split.start, split.length) for split in plan(path, **options)] == theirs


@pytest.mark.parametrize("options", [{}, {"max_split_size": 700_000}, {"min_split_size": 1 << 21}])
def test_splits_and_hosts_on_hdfs_are_hadoop_s(hadoop, hdfs_client, hdfs_dir, options):
    from hdfs_native import WriteOptions

    folder = resolve(hdfs_dir)[1]
    for name, size, block in [("a", 4_300_000, 1), ("b", 5e6, 2), ("c.gz", 3e6, 1), ("d", 0, 1)]:
        layout = WriteOptions(block_size=block << 20, replication=1)
        with hdfs_client.create(f"{folder}/{name}", layout) as file:
            file.write(bytes(int(size)))
    ours = [(s.key, s.start, s.length, s.hosts) for s in plan(hdfs_dir, **options)]
    assert ours == sorted(hadoop.splits(hdfs_dir, **options))
    assert all(hosts for _, _, length, hosts in ours if length)


@pytest.mark.parametrize(
    "pattern",
    [
        "*.txt",
        "?1.*",
        "[ab]*.txt",
        "[^a]?.txt",
        "[!a]?.txt",
        "[a-b][0-9].log",
        "{a1,b2}.txt",
        "{a{1,2},c*}.{txt,log}",
        "{d/x,e/y}.txt",
        "[de]/*.txt",
        "{d,e}",
        "{a*,*1}.txt",
        "s\\*r.txt",
        "*1*t*",
    ],
)
def test_globs_match_what_hadoop_s_do(hadoop, tmp_path, pattern):
    plain = ["a1.txt", "a2.log", "b2.txt", "c3.txt", "s*r.txt", "d/x.txt", "e/y.txt"]
    for name in [*plain, "_a.txt", ".a.txt", "e/_z.txt"]:
        put(tmp_path / name, "x")
    theirs = {s.path.rpartition(f"{tmp_path}/")[2] for s in hadoop.splits(f"{tmp_path}/{pattern}")}
    assert names(tmp_path, pattern) == sorted(theirs)


def test_odd_names_are_read_and_win_over_globs(any_dir):
    odd = ["a b", "a#1", "a?b", "a%20b", "a[1]", "a{x,y}", "a;b", "数据", "a*"]
    for name in [*odd, "a1", "ax"]:
        put(f"{any_dir}/in [1]/{name}", name)
    for name in odd:
        assert read_all(text_source(f"{any_dir}/in [1]/{name}"))["line"].to_pylist() == [name]
    assert names(f"{any_dir}/in [1]", "a[1x]") == ["a1", "ax"]


def test_hidden_names_are_passed_over_unless_named(any_dir):
    for name in ["a", "_SUCCESS", ".a.crc", "_temporary/b", ".git/c"]:
        put(f"{any_dir}/{name}", "x")
    assert names(any_dir) == names(any_dir, "*") == names(any_dir, recursive=True) == ["a"]
    assert names(any_dir, "_SUCCESS") == ["_SUCCESS"]


def test_a_subfolder_is_never_skipped_silently(any_dir):
    put(f"{any_dir}/a"), put(f"{any_dir}/sub/deep/b")
    with pytest.raises(EtlError, match=r"sub is a folder.*recursive=True"):
        names(any_dir)
    assert names(any_dir, recursive=True) == ["a", "sub/deep/b"]


def test_a_loop_of_links_is_an_error(tmp_path):
    (tmp_path / "loop").symlink_to(tmp_path)
    with pytest.raises(EtlError, match="links to a folder above"):
        plan(tmp_path, recursive=True)


def test_inputs_keep_their_order_and_repeats(tmp_path):
    a, b = put(tmp_path / "a"), put(tmp_path / "b")
    assert [split.path for split in plan([b, tmp_path / "a", b])] == [b, a, b]


def test_an_empty_folder_is_no_error_but_what_is_missing_is(any_dir):
    assert read_all(text_source(any_dir)).num_rows == 0
    with pytest.raises(MissingPathError, match=r"(?s)nope does not exist.*\*\.csv matches no file"):
        plan([f"{any_dir}/nope", f"{any_dir}/*.csv"])
    for nothing in ([], "", [3], None):
        with pytest.raises(UsageError, match="at least one"):
            plan(nothing)


def test_other_urls_are_read_through_fsspec():
    import fsspec

    fsspec.filesystem("memory").pipe({"/planning/a.txt": b"1\n2\n", "/planning/b.txt": b"3"})
    source = text_source("memory://planning/*.txt", split_size=1)
    assert read_all(source)["line"].to_pylist() == ["1", "2", "3"]


def test_many_small_files_share_tasks_but_splits_of_a_large_one_do_not(tmp_path):
    for n in range(2000):
        (tmp_path / f"{n:04}").write_bytes(bytes(5000 if n == 1000 else 1))
    with text_source(sorted(tmp_path.iterdir()), max_split_size=1000).session() as source:
        splits = source.plan()
        tasks = source.pack(splits)
        assert len(pickle.dumps(source)) < 3000
    assert [split for task in tasks for split in task] == list(splits)
    assert len(tasks) < 30
    assert [len(task) for task in tasks if not all(s.whole for s in task)] == [1] * 5
    assert len(source.pack(splits[:20])) == 20


def test_each_job_lists_afresh_and_keeps_to_its_listing(any_dir):
    source = text_source(any_dir)
    put(f"{any_dir}/a", "1")
    with source.session() as pinned:
        put(f"{any_dir}/b", "2")
        assert len(pinned.plan()) == len(pinned.inputs()) == 1
    assert read_all(source)["line"].to_pylist() == ["1", "2"]


@pytest.mark.parametrize("now", [b"new\n", b"old\nmore\n", b"", b"\xff\xff\xff\n", None])
def test_a_file_that_changes_after_planning_is_an_error(any_dir, now):
    source = text_source(path := put(f"{any_dir}/f", "old\n"), split_size=2)
    if "://" not in path:
        os.utime(path, (1, 1))  # Two writes within a tick of the disk's clock look alike.
    splits = source.plan()
    if now is None:
        store, key = resolve(path)
        store.delete(key)
    else:
        put(path, now)
    for split in splits:
        with pytest.raises(EtlError, match="f has changed"):
            list(source.read(split))


def test_sizes_in_words():
    sizes = [7, "7", "7B", "1k", "1KiB", "1kB", "1.5 MiB", "2gb", 1e3]
    counts = [7, 7, 7, 1024, 1024, 1000, 3 << 19, 2 * 10**9, 1000]
    assert [parse_size(size, "size") for size in sizes] == counts


@pytest.mark.parametrize("below", ["", "/part-m-00000", "/*.txt"])
def test_a_missing_input_says_where_a_cut_off_overwrite_left_it(tmp_path, below):
    run = f"{staging.staging_root(str(tmp_path / 'out'))}/run"
    put(f"{run}/{staging.REPLACED}/part-m-00000"), put(f"{run}/{staging.NEW}/part-m-00000")
    with pytest.raises(MissingPathError, match=f"earlier output is in {run}"):
        plan(f"{tmp_path}/out{below}")
