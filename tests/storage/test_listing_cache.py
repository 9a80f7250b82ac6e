"""fsspec's filesystems remember listings. FTP does so as S3 does, and its server is light."""

import threading

import fsspec
import pytest
from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.handlers import FTPHandler
from pyftpdlib.ioloop import IOLoop
from pyftpdlib.servers import FTPServer

from etl.files.text import TextSource
from tests.files.reading import put, read_all


@pytest.fixture
def ftp_url(tmp_path):
    class Handler(FTPHandler):
        authorizer = DummyAuthorizer()

    Handler.authorizer.add_anonymous(str(tmp_path))
    server, stop = FTPServer(("127.0.0.1", 0), Handler, IOLoop()), threading.Event()

    def serve():
        while not stop.is_set():
            server.ioloop.loop(0.01, blocking=False)
        server.close_all()

    (thread := threading.Thread(target=serve)).start()
    yield f"ftp://127.0.0.1:{server.address[1]}"
    stop.set()
    thread.join()


@pytest.mark.parametrize("path", ["in/a.txt", "in", "in/*.txt"])
def test_a_file_that_grew_since_a_listing_is_read_whole(tmp_path, ftp_url, path):
    put(tmp_path / "in/a.txt", "row\n" * 10)
    assert read_all(TextSource(f"{ftp_url}/in", {})).num_rows == 10
    fsspec.url_to_fs(ftp_url)[0].ls("/in")
    put(tmp_path / "in/a.txt", "row\n" * 500)
    assert read_all(TextSource(f"{ftp_url}/{path}", {})).num_rows == 500


def test_a_file_that_came_since_a_listing_is_found(tmp_path, ftp_url):
    put(tmp_path / "in/a.txt", "a")
    assert read_all(TextSource(f"{ftp_url}/in", {})).num_rows == 1
    put(tmp_path / "in/b.txt", "b")
    assert read_all(TextSource(f"{ftp_url}/in/b.txt", {}))["line"].to_pylist() == ["b"]
