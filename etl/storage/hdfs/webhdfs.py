"""Block locations, which hdfs-native keeps to itself, from the NameNode's web port."""

import json
import time
import urllib.request
from functools import cache
from http import HTTPStatus
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, urlencode

from etl.storage.base import Block
from etl.storage.hdfs.settings import Cluster

SECONDS = 3.0
REST_SECONDS = 60.0  # A plan of many files must not wait for each at an address that is down.

_ADVICE = 'Set HADOOP_CONF_DIR, or pass storage_options={"webhdfs": "http://NAMENODE:9870"}.'
_failures: dict[str, tuple[float, str]] = {}


def blocks(cluster: Cluster, path: str) -> list[Block]:
    """Return a file's blocks, or none. Locality is a hint, so nothing here fails a job."""
    for address in cluster.web_addresses():
        if _failure(address):
            continue
        try:
            return _ask(f"{address.rstrip('/')}/webhdfs/v1{quote(path)}", cluster.user)
        except _FileRefusedError:
            break
        except (OSError, HTTPException, ValueError, LookupError, TypeError) as error:
            why = str(getattr(error, "reason", error)) or type(error).__name__
            _failures[address] = time.monotonic() + REST_SECONDS, why
    return []


def note(cluster: Cluster) -> str | None:
    addresses = cluster.web_addresses()
    if not addresses:
        return f"No locality: the WebHDFS address of {cluster.address} is not known. {_ADVICE}"
    if all(map(_failure, addresses)):
        shown = addresses[0].rpartition("@")[2]
        return f"No locality: WebHDFS at {shown} failed ({_failure(addresses[0])}). {_ADVICE}"
    return None


class _FileRefusedError(Exception):
    """WebHDFS works, but not for this file."""


def _failure(address: str) -> str | None:
    until, why = _failures.get(address, (0.0, ""))
    return why if time.monotonic() < until else None


def _ask(url: str, user: str) -> list[Block]:
    try:
        found = _get(url, "GETFILEBLOCKLOCATIONS", user)["BlockLocations"]["BlockLocation"]
        return [Block(each["offset"], each["length"], tuple(each["hosts"])) for each in found]
    except HTTPError as error:
        if error.code != HTTPStatus.BAD_REQUEST:
            raise
    # Servers before Hadoop 2.10 and 3.1 know only this older request.
    return [
        Block(
            each["startOffset"],
            each["block"]["numBytes"],
            tuple(node["hostName"] for node in each["locations"]),
        )
        for each in _get(url, "GET_BLOCK_LOCATIONS", user)["LocatedBlocks"]["locatedBlocks"]
    ]


def _get(url: str, operation: str, user: str) -> Any:
    query = urlencode({"op": operation, "user.name": user})
    try:
        with _opener().open(f"{url}?{query}", timeout=SECONDS) as response:
            return json.load(response)
    except HTTPError as error:
        with error:
            body = error.read()
        if b"FileNotFoundException" in body or b"Permission denied" in body:
            raise _FileRefusedError from None
        raise


@cache
def _opener() -> urllib.request.OpenerDirector:
    """Go straight to the NameNode, as its RPC does, whatever proxy is set for the web."""
    return urllib.request.build_opener(urllib.request.ProxyHandler({}))
