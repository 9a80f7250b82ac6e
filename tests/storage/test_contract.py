"""What every writable store must do, on the local disk and on HDFS alike."""

import os
import pickle
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from etl.errors import EtlError
from etl.storage import resolve_writable
from etl.storage.base import MissingPathError, PathExistsError

ODD_NAMES = [
    "a#1",
    "a?b",
    "a;b",
    "a%20b",
    "a%",
    "a+b",
    "a b ",
    "[a]*",
    "{a,b}",
    "数据é",
    "a\\b",
    "a\"'\n",
]


@pytest.fixture
def store(any_dir):
    return resolve_writable(any_dir)[0]


@pytest.fixture
def root(any_dir):
    return resolve_writable(any_dir)[1]


def put(store, path, data=b"data"):
    with store.create(path) as file:
        file.write(data)


def get(store, path):
    with store.open(path) as file:
        return file.read()


def names(store, path):
    return [status.name for status in store.listdir(path)]


@pytest.mark.parametrize("size", [0, 1, 9_000_001])
def test_what_is_written_reads_back(store, root, size):
    data = random.Random(size).randbytes(size)
    put(store, f"{root}/a", memoryview(data))
    assert get(store, f"{root}/a") == data
    status = store.stat(f"{root}/a")
    assert (status.path, status.is_dir, status.size) == (f"{root}/a", False, size)
    assert store.listdir(root) == [status]


def test_seeks_and_reads_agree_with_slices(store, root):
    data = random.Random(0).randbytes(300_000)
    put(store, f"{root}/a", data)
    sizes = st.integers(0, 350_000)

    @given(st.lists(st.tuples(st.none() | sizes, sizes), max_size=5))
    def check(steps):
        with store.open(f"{root}/a") as file:
            for start, length in steps:
                start = file.tell() if start is None else file.seek(start)
                assert file.read(length) == data[start : start + length]
            assert file.seek(-3, os.SEEK_END) == len(data) - 3
            assert file.read() == data[-3:]

    check()


def test_odd_names_are_taken_literally(any_dir, store, root):
    put(store, f"{root}/a")
    for name in ODD_NAMES:
        _, path = resolve_writable(f"{any_dir}/{name}")
        put(store, path, name.encode())
        assert get(store, path) == name.encode()
        assert resolve_writable(store.url(path)) == (store, path)
    assert names(store, root) == sorted(["a", *ODD_NAMES])
    for name in ODD_NAMES:
        store.delete(f"{root}/{name}")
    assert names(store, root) == ["a"]


def test_a_missing_path_is_named(store, root):
    put(store, f"{root}/file")
    for path in (f"{root}/missing", f"{root}/file/below"):
        assert store.stat(path) is None
        store.delete(path)
        store.delete_if_empty(path)
        for action in (store.open, store.listdir, lambda path: store.rename(path, f"{root}/b")):
            with pytest.raises(MissingPathError, match=path):
                action(path)


def test_files_and_folders_are_not_mistaken_for_each_other(store, root):
    put(store, f"{root}/file")
    store.delete_if_empty(f"{root}/file")
    with pytest.raises(MissingPathError):
        store.listdir(f"{root}/file")
    with pytest.raises(PathExistsError):
        store.mkdir(f"{root}/file")
    with pytest.raises(EtlError, match=f"{root}: (it is a folder|Is a directory)"):
        store.open(root)


def test_nothing_makes_a_parent(store, root):
    put(store, f"{root}/a")
    moves = [lambda to, move=move: move(f"{root}/a", to) for move in (store.rename, store.replace)]
    for action in (store.create, store.mkdir, *moves):
        with pytest.raises(MissingPathError):
            action(f"{root}/gone/b")
    assert names(store, root) == ["a"]


def test_a_folder_may_be_made_twice(store, root):
    for path in (f"{root}/a", f"{root}/a", "/"):
        store.mkdir(path)
        assert store.stat(path).is_dir
    assert store.listdir(f"{root}/a") == []
    assert "/tmp" in [status.path for status in store.listdir("/")]


def test_create_and_rename_never_overwrite(store, root):
    put(store, f"{root}/a", b"a")
    put(store, f"{root}/b", b"b")
    store.mkdir(f"{root}/c")
    store.mkdir(f"{root}/d")
    with pytest.raises(PathExistsError):
        store.create(f"{root}/a")
    for source, target in ("ab", "ac", "cd", "ca"):
        with pytest.raises(PathExistsError):
            store.rename(f"{root}/{source}", f"{root}/{target}")
    assert names(store, root) == list("abcd")
    assert (get(store, f"{root}/a"), get(store, f"{root}/b")) == (b"a", b"b")


def test_one_of_several_rivals_wins_a_rename(store, root):
    def claim(number):
        put(store, f"{root}/{number}", bytes([number]))
        try:
            store.rename(f"{root}/{number}", f"{root}/prize")
        except PathExistsError:
            return b""
        return bytes([number])

    with ThreadPoolExecutor(8) as pool:
        assert b"".join(pool.map(claim, range(8))) == get(store, f"{root}/prize")


def test_replace_changes_the_version_at_the_same_size(store, root):
    put(store, f"{root}/a", b"old")
    before = store.stat(f"{root}/a")
    time.sleep(0.01)
    put(store, f"{root}/b", b"new")
    store.replace(f"{root}/b", f"{root}/a")
    assert (names(store, root), get(store, f"{root}/a")) == (["a"], b"new")
    assert store.stat(f"{root}/a").version != before.version


def test_a_folder_moves_and_goes_with_all_it_holds(store, root):
    store.mkdir(f"{root}/a")
    put(store, f"{root}/a/file")
    store.rename(f"{root}/a", f"{root}/b")
    store.delete_if_empty(f"{root}/b")
    assert get(store, f"{root}/b/file") == b"data"
    store.delete(f"{root}/b")
    store.mkdir(f"{root}/c")
    store.delete_if_empty(f"{root}/c")
    assert names(store, root) == []


def test_a_store_travels(store, root):
    put(store, f"{root}/a")
    copy = pickle.loads(pickle.dumps(store))
    assert {copy} == {store}
    assert get(copy, f"{root}/a") == b"data"
