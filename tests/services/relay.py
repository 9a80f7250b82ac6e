"""A relay on loopback, at which a test can stop a client between any two of its calls."""

import contextlib
import selectors
import socket
import socketserver
import threading
from collections.abc import Callable
from functools import partial
from urllib.parse import urlsplit

from tests.services.daemon import LOOPBACK


class Relay(contextlib.ExitStack):
    """Stands in front of servers whose clients send a request and wait for its reply.

    `on_reply` is given the start of each request once the server has done it, and before the
    client knows. If it raises ConnectionError, the connection drops and the reply is lost.
    """

    def __init__(self) -> None:
        super().__init__()
        self.on_reply: Callable[[bytes], object] = lambda request: None

    def to(self, url: str) -> str:
        """Return a URL that leads to the same server through the relay."""
        server = urlsplit(url)
        handler = partial(self._pass_on, (server.hostname, server.port))
        listener = self.enter_context(_Listener((LOOPBACK, 0), handler))
        threading.Thread(target=listener.serve_forever, args=(0.02,), daemon=True).start()
        self.callback(listener.shutdown)
        return server._replace(netloc=f"{LOOPBACK}:{listener.server_address[1]}").geturl()

    def _pass_on(self, address: tuple[str, int], client: socket.socket, *_: object) -> None:
        with (
            contextlib.suppress(ConnectionError),
            socket.create_connection(address) as server,
            selectors.DefaultSelector() as ready,
        ):
            for each in (client, server):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                ready.register(each, selectors.EVENT_READ)
            request = b""
            while True:
                sender = ready.select()[0][0].fileobj
                if not (data := sender.recv(1 << 16)):
                    return
                if sender is client:
                    request = request or data
                elif request:
                    self.on_reply(request)
                    request = b""
                (server if sender is client else client).sendall(data)


class _Listener(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64
