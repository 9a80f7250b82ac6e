"""Any other URL, read through fsspec."""

import pickle
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, BinaryIO

import fsspec

from etl.errors import EtlError, TransientError, UsageError
from etl.storage.base import MissingPathError, Status, Store
from etl.storage.local import BLOCK_SIZE
from etl.storage.ranges import open_ranges

_WEB = ("http", "https")
# Each filesystem has its own word for "this is another file than before".
_VERSION_KEYS = (
    *("ETag", "etag", "generation"),
    *("mtime", "LastModified", "Last-Modified", "modify", "created"),
)


@dataclass(frozen=True)
class RemoteStore(Store):
    """A bucket or a server. The login and a web address's query are kept out of its paths."""

    scheme: str
    host: str
    login: str = field(repr=False)
    query: str = field(repr=False)
    pickled_options: bytes = field(repr=False)  # Pickled to be hashable.

    def url(self, path: str) -> str:
        return f"{self.scheme}://{self.host}{path}"

    def identify(self, path: str) -> tuple[str, str]:
        return self.url(""), path

    def stat(self, path: str) -> Status | None:
        with suppress(MissingPathError), self._faults("look at", path):
            filesystem, inner = self._locate(path)
            return self._status(path, filesystem.info(inner))
        return None

    def listdir(self, path: str) -> list[Status]:
        if self.scheme in _WEB:
            raise UsageError(f"Cannot list {self.url(path)} on a web server. Name each file.")
        with self._faults("list", path):
            filesystem, inner = self._locate(path)
            entries = {each["name"].rstrip("/"): each for each in filesystem.ls(inner, detail=True)}
        entries.pop(inner.rstrip("/"), None)  # Object stores list a folder's own marker.
        return [
            self._status(f"{path.rstrip('/')}/{name.rpartition('/')[2]}", entries[name])
            for name in sorted(entries)
        ]

    def open(self, path: str) -> BinaryIO:
        with self._faults("read", path):
            filesystem, inner = self._locate(path)
            size = self._status(path, filesystem.info(inner)).size

        def fetch(start: int, length: int) -> bytes:
            with self._faults("read", path):
                data: bytes = filesystem.cat_file(inner, start=start, end=start + length)
            # A plain web server ignores the range and sends everything.
            return data[start:] if len(data) == size else data

        return open_ranges(self.url(path), size, fetch)

    @contextmanager
    def _faults(self, verb: str, path: str) -> Iterator[None]:
        try:
            yield
        except EtlError:
            raise
        except Exception as raised:  # Each filesystem raises its own library's errors.
            error: BaseException = raised
            # fsspec reports every failure of a web request as a missing file.
            if self.scheme in _WEB and getattr(raised.__cause__, "status", 0) != 404:
                error = raised.__cause__ or raised
            cannot = f"Cannot {verb} {self.url(path)}:"
            if isinstance(error, FileNotFoundError):
                raise MissingPathError(f"{cannot} no such file or folder.") from None
            transient = isinstance(error, OSError) and not isinstance(error, PermissionError)
            kind = TransientError if transient else EtlError
            raise kind(f"{cannot} {self._masked(str(error) or type(error).__name__)}") from None

    def _locate(self, path: str) -> tuple[Any, str]:
        url = f"{self.scheme}://{self.login}{self.host}{path}{self.query}"
        filesystem, inner = fsspec.url_to_fs(url, **pickle.loads(self.pickled_options))
        # fsspec shares one filesystem across the process, and answers even `info` from the
        # listings that it remembers. An old size would cut a file short.
        filesystem.invalidate_cache()
        return filesystem, inner

    def _status(self, path: str, info: Mapping[str, Any]) -> Status:
        is_dir = info["type"] == "directory"
        if not is_dir and info.get("size") is None:
            raise EtlError(f"{self.url(path)} does not tell its size. Download it, then read it.")
        version = next((info[key] for key in _VERSION_KEYS if info.get(key)), "")
        if isinstance(version, datetime):  # A listing may give the same time as a number.
            version = version.timestamp()
        return Status(path, is_dir, 0 if is_dir else info["size"], str(version), BLOCK_SIZE)

    def _masked(self, text: str) -> str:
        secrets = [self.login.partition(":")[2].removesuffix("@")]
        secrets += _strings(pickle.loads(self.pickled_options))
        for secret in sorted(filter(None, secrets), key=len, reverse=True):
            text = text.replace(secret, "***")
        return re.sub(r"(?<=://)[^/\s]*@|\?\S+", "", text)


def find_remote(
    scheme: str, authority: str, path: str, options: Mapping[str, Any]
) -> tuple[RemoteStore, str]:
    try:
        fsspec.get_filesystem_class(scheme)
    except (ImportError, ValueError) as error:
        raise UsageError(f"Cannot use {scheme}:// URLs. {error}.") from None
    login, at, host = authority.rpartition("@")
    if ":" not in login:  # A plain name is no secret, and for Azure it is the container.
        login, at, host = "", "", authority
    path, mark, query = path.partition("?") if scheme in _WEB else (path, "", "")
    store = RemoteStore(scheme, host, login + at, mark + query, pickle.dumps(dict(options)))
    return store, path.rstrip("/") or "/"


def _strings(value: object) -> list[str]:
    if isinstance(value, Mapping):
        return [text for each in value.values() for text in _strings(each)]
    return [value] if isinstance(value, str) else []
