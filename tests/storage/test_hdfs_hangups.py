"""A NameNode that hangs up while files are being written, as it does in a failover."""

import select
import socket
import socketserver
import subprocess
import sys
import threading
from contextlib import suppress
from urllib.parse import urlsplit

import pytest

_REQUESTS_PER_CONNECTION = 10

_WRITERS = """
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from etl.errors import EtlError
from etl.storage import resolve

store, root = resolve(sys.argv[1])

def write(number):
    with suppress(EtlError):
        with store.create(f"{root}/{number}") as file:
            file.write(b"rows")
        return number

with ThreadPoolExecutor(8) as pool:
    print(*filter(None, pool.map(write, range(1, 150))))
"""


@pytest.fixture
def hanging_up(hdfs_url):
    """The URL of a relay to the NameNode that ends each connection with a call unanswered."""
    namenode = urlsplit(hdfs_url)

    def relay(client, *_):
        server = socket.create_connection((namenode.hostname, namenode.port))
        left = _REQUESTS_PER_CONNECTION
        with server, suppress(ConnectionError):
            while True:
                source = select.select([client, server], [], [])[0][0]
                left -= source is client
                if not (left and (data := source.recv(1 << 16))):
                    return
                (server if source is client else client).sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), relay) as listener:
        threading.Thread(target=listener.serve_forever).start()
        yield f"hdfs://127.0.0.1:{listener.server_address[1]}"
        listener.shutdown()


def test_writers_outlive_a_namenode_that_hangs_up(hanging_up, hdfs_dir, hdfs_client):
    folder = urlsplit(hdfs_dir).path
    # A deadlock that holds the GIL can only be timed out from another process.
    command = [sys.executable, "-c", _WRITERS, hanging_up + folder]
    written = subprocess.check_output(command, text=True, timeout=120).split()
    assert {hdfs_client.read(f"{folder}/{name}").read() for name in written} == {b"rows"}
