"""Paths and URLs, what is particular to the local disk, and stores that are only read."""

import os
import pickle
import threading
import uuid
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from pathlib import Path

import fsspec
import pytest

import etl
from etl.errors import EtlError, UsageError
from etl.storage import resolve, resolve_writable
from etl.storage.base import MissingPathError
from etl.storage.local import LocalStore


@pytest.mark.parametrize(
    ("url", "path"),
    [
        ("a/b/", "{here}/a/b"),
        (Path("a"), "{here}/a"),
        (".", "{here}"),
        ("12:30.csv", "{here}/12:30.csv"),
        ("~/a", "/home/ada/a"),
        ("//a//b/./c/..", "/a/b"),
        ("file:///a%20b#c?d;e", "/a%20b#c?d;e"),
        ("file:/a", "/a"),
        ("FILE://localhost/a/", "/a"),
    ],
)
def test_a_local_path_becomes_absolute(url, path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", "/home/ada")
    assert resolve(url) == (LocalStore(), path.format(here=tmp_path))


@pytest.mark.parametrize(
    "url", ["", "a\0", None, b"a", "file://host/a", Path("hdfs://nn/a"), "nope://a", "a::s3://b"]
)
def test_what_is_no_path_is_refused(url):
    with pytest.raises(UsageError):
        resolve(url)


def test_links_are_followed_but_never_deleted_through(tmp_path):
    (tmp_path / "real/inner").mkdir(parents=True)
    (tmp_path / "link").symlink_to("real/inner")
    store, link = resolve_writable(tmp_path / "link")
    assert store.stat(link).is_dir
    assert store.identify(link) == store.identify(f"{tmp_path}/real/inner")
    assert resolve(f"{link}/../a")[1] == f"{tmp_path}/real/a"
    store.delete(link)
    assert os.listdir(tmp_path) == ["real"]
    assert (tmp_path / "real/inner").is_dir()


def test_a_broken_link_is_listed_and_fails_when_read(tmp_path):
    (tmp_path / "a.csv").symlink_to("gone")
    (status,) = LocalStore().listdir(str(tmp_path))
    with pytest.raises(MissingPathError, match=r"a\.csv"):
        LocalStore().open(status.path)


def test_a_pipe_does_not_pass_for_an_empty_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(EtlError, match="pipe"):
        LocalStore().stat(f"{tmp_path}/pipe")


def test_another_filesystem_is_read_but_not_written():
    folder = f"memory://{uuid.uuid4().hex}"
    fsspec.filesystem("memory").pipe({f"{folder}/b#1": b"0123456789", f"{folder}/a/c": b""})
    store, root = pickle.loads(pickle.dumps(resolve(f"{folder}/")))
    listing = [(store.url(each.path), each.is_dir, each.size) for each in store.listdir(root)]
    assert listing == [(f"{folder}/a", True, 0), (f"{folder}/b#1", False, 10)]
    with store.open("/b#1") as file:
        file.seek(4)
        assert file.read(100) == b"456789"
    assert store.stat("/missing") is None
    assert store.stat("/b#1") == store.listdir(root)[1]
    with pytest.raises(UsageError, match="no atomic rename"):
        resolve_writable(folder)


def test_a_web_server_is_read_and_its_secrets_stay_hidden(tmp_path, require):
    require(find_spec("aiohttp"), "HTTP", "`pip install aiohttp`")
    (tmp_path / "a.txt").write_bytes(b"0123456789")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        host = f"127.0.0.1:{server.server_port}"
        store, path = resolve(f"http://ada:hunter2@{host}/a.txt?token=hunter2")
        try:
            assert store.stat("/missing") is None
            assert etl.read_text(f"http://{host}/a.txt?token=hunter2").count() == 1
            with store.open(path) as file:
                file.seek(4)
                assert file.read(3) == b"456"
        finally:
            server.shutdown()
    with pytest.raises(EtlError, match="connect") as caught:
        store.stat(path)
    assert store.url(path) == f"http://{host}/a.txt"
    assert "hunter2" not in f"{store!r} {caught.value} {store.identify(path)}"
