"""Match the hosts that store a block with the workers that run on them."""

import functools
import socket
from collections.abc import Iterable
from urllib.parse import urlsplit


@functools.cache
def _address_of(host: str) -> str:
    try:
        return socket.gethostbyname(host)
    except OSError:
        return host


def addresses(hosts: Iterable[str]) -> list[str]:
    """Return hosts as IP addresses: HDFS gives names, and Dask knows its workers by address."""
    return [_address_of(host) for host in hosts]


def is_local(worker_address: str, hosts: Iterable[str]) -> bool:
    """Whether a worker, such as "tcp://10.0.0.5:40000", runs on one of the hosts."""
    return _address_of(urlsplit(worker_address).hostname or "") in addresses(hosts)
