"""What hdfs-native does not tell, such as block locations, from the NameNode's web port."""

import base64
import json
import time
import urllib.request
from contextlib import suppress
from functools import cache
from http.client import HTTPException
from importlib.util import find_spec
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, urlencode, urlsplit

from etl.storage.base import Block
from etl.storage.hdfs.settings import NameService

SECONDS = 3.0
SKIP_SECONDS = 60.0  # A plan of many files must not wait for each at an address that is down.

_OPTION = 'storage_options={"webhdfs": "http://NAMENODE:9870"}'
_INSTALL = 'Run: pip install gssapi (the extra "dask-etl[kerberos]" includes it).'
_failures: dict[str, tuple[float, str]] = {}


def request(
    service: NameService, path: str, operation: str, method: str = "GET", **arguments: str
) -> Any:
    """Return the answer to one request, or None if WebHDFS is unknown, down or refuses it."""
    query = {"op": operation, **arguments}
    if not service.kerberos:
        query["user.name"] = service.user
    for address in service.web_addresses():
        if _failure(address):
            continue
        url = f"{address.rstrip('/')}/webhdfs/v1{quote(path)}?{urlencode(query)}"
        try:
            answer = _send(service, url, method)
            refusal = answer.get("RemoteException")
            if not refusal or refusal["exception"] != "StandbyException":
                return None if refusal else answer
        except (OSError, HTTPException, ValueError, LookupError, AttributeError) as error:
            why = str(getattr(error, "reason", error)) or type(error).__name__
            _failures[address] = time.monotonic() + SKIP_SECONDS, why
    return None


def blocks(service: NameService, path: str) -> list[Block]:
    """Return a file's blocks, or none. Locality is a hint, so nothing here fails a job."""
    with suppress(LookupError, TypeError):  # Something else answers at that address.
        if answer := request(service, path, "GETFILEBLOCKLOCATIONS"):
            found = answer["BlockLocations"]["BlockLocation"]
            return [Block(each["offset"], each["length"], tuple(each["hosts"])) for each in found]
        # Servers before Hadoop 2.10 and 3.1 know only this older request.
        if answer := request(service, path, "GET_BLOCK_LOCATIONS"):
            return list(map(_located_block, answer["LocatedBlocks"]["locatedBlocks"]))
    return []


def has_open_block(service: NameService, path: str) -> bool:
    """Whether the NameNode says that a file's last block is still being written."""
    with suppress(LookupError, TypeError):  # There is no answer, or it is not a NameNode's.
        found = request(service, path, "GET_BLOCK_LOCATIONS")["LocatedBlocks"]
        return bool(found["isUnderConstruction"] and not found["isLastBlockComplete"])
    return False


def copy_storage_policy(service: NameService, source: str, target: str) -> None:
    """Give `target` the policy that holds for `source`, if WebHDFS answers."""

    def policy(path: str) -> str | None:
        answer = request(service, path, "GETSTORAGEPOLICY")
        return answer["BlockStoragePolicy"]["name"] if answer else None

    if (wanted := policy(source)) and wanted != policy(target):
        request(service, target, "SETSTORAGEPOLICY", "PUT", storagepolicy=wanted)


def copy_extended_attributes(service: NameService, source: str, target: str) -> None:
    """Give a new file the attributes of another that this user can see, if WebHDFS answers."""
    answer = request(service, source, "GETXATTRS", encoding="hex")
    for each in answer["XAttrs"] if answer else ():
        pair = {"xattr.name": each["name"], "xattr.value": each["value"] or ""}
        request(service, target, "SETXATTR", "PUT", flag="CREATE", **pair)


def note(service: NameService) -> str | None:
    addresses = service.web_addresses()
    if not addresses:
        return (
            f"No locality: the WebHDFS address of {service.address} is not known. Pass {_OPTION}, "
            "or set HADOOP_CONF_DIR to a configuration that names this NameNode."
        )
    if service.kerberos and not _has_gssapi():
        return f"No locality: WebHDFS wants a Kerberos login. {_INSTALL}"
    if all(map(_failure, addresses)):
        shown = addresses[0].rpartition("@")[2]
        return (
            f"No locality: WebHDFS at {shown} failed ({_failure(addresses[0])}). "
            f"If it is at another address, pass that as in {_OPTION}."
        )
    return None


def _failure(address: str) -> str | None:
    until, why = _failures.get(address, (0.0, ""))
    return why if time.monotonic() < until else None


def _located_block(found: Any) -> Block:
    hosts = tuple(node["hostName"] for node in found["locations"])
    return Block(found["startOffset"], found["block"]["numBytes"], hosts)


def _send(service: NameService, url: str, method: str) -> Any:
    """Return the JSON of an answer, or of the NameNode's own refusal."""
    message = urllib.request.Request(url, method=method)
    if service.kerberos:
        login = _authorization(service, urlsplit(url).hostname or "")
        message.add_unredirected_header("Authorization", login)
    try:
        with _opener().open(message, timeout=SECONDS) as response:
            return json.loads(response.read() or b"{}")
    except HTTPError as error:
        with error:
            body = error.read()
        if b'"RemoteException"' not in body:
            raise
        return json.loads(body)


@cache
def _opener() -> urllib.request.OpenerDirector:
    """Go straight to the NameNode, as its RPC does, whatever proxy is set for the web."""
    return urllib.request.build_opener(urllib.request.ProxyHandler({}))


def _has_gssapi() -> bool:
    return find_spec("gssapi") is not None


def _authorization(service: NameService, host: str) -> str:
    """Return one request's Authorization header, from the Kerberos login that RPC uses too."""
    if not _has_gssapi():
        raise PermissionError("a Kerberos login there needs the package gssapi")
    import gssapi

    store: dict[bytes | str, bytes | str] = {}
    if keytab := service.get("kerberos_keytab"):
        # A cache of its own leaves the user's tickets alone.
        store = {"client_keytab": keytab, "ccache": f"MEMORY:{service.get('kerberos_principal')}"}
    if cache := service.get("kerberos_cache"):
        store["ccache"] = cache
    try:
        credentials = None
        if principal := service.get("kerberos_principal"):
            name = gssapi.Name(principal, gssapi.NameType.user)
            credentials = gssapi.Credentials(name=name, usage="initiate", store=store or None)
        server = gssapi.Name(f"HTTP@{host}", gssapi.NameType.hostbased_service)
        token = gssapi.SecurityContext(name=server, creds=credentials, usage="initiate").step()
    except gssapi.exceptions.GSSError as error:
        raise PermissionError(str(error)) from None
    return f"Negotiate {base64.b64encode(token or b'').decode()}"
