"""From a path or URL to the filesystem that holds it."""

import os
import posixpath
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self, TypeGuard

from etl.errors import UsageError
from etl.redaction import without_passwords
from etl.storage.base import OutputStore, Store, WritableStore
from etl.storage.hdfs.settings import find_name_service
from etl.storage.local import LocalStore
from etl.storage.s3 import settings as s3_settings

if TYPE_CHECKING:
    from etl.storage.s3.store import S3Store

# Hadoop also prints its own URLs with one slash, as in "file:/tmp/in".
_URL = re.compile(
    r"(?P<scheme>[a-z][\w+.-]*(?=://)|(?:file|hdfs|viewfs|s3a?)(?=:/)):"
    r"(?://(?P<host>[^/]*))?(?P<path>.*)",
    re.IGNORECASE | re.DOTALL,
)


class Resolved(str):
    """A URL for which `resolve` returns a given store."""

    store: Store
    path: str

    def __new__(cls, store: Store, path: str) -> Self:
        url = super().__new__(cls, store.url(path))
        url.store, url.path = store, path
        return url


def resolve(
    url: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None
) -> tuple[Store, str]:
    """Find the store for a path or URL, and the absolute path within it.

    A path without a scheme is local. Nothing in a path is decoded: `#`, `?`, `%` and `;` are
    ordinary characters.

    Parameters
    ----------
    url
        A local path, or a URL. `hdfs:///path` is on the fs.defaultFS of HADOOP_CONF_DIR. Schemes
        other than file, hdfs, viewfs, s3 and s3a are read through fsspec.
    storage_options
        For HDFS: `user`, `webhdfs`, `replication`, `block_size`, `config_dir`,
        `kerberos_principal`, `kerberos_keytab`, `kerberos_cache`, and any Hadoop setting by its
        dotted name. For S3: `key`, `secret`, `token`, `profile`, `anon`, `endpoint_url` and the
        other options of s3fs. For fsspec: the arguments of its filesystem.

    Examples
    --------
    >>> from etl.storage import resolve
    >>> resolve("file:///data/a#1/")
    (LocalStore(), '/data/a#1')
    """
    if isinstance(url, Resolved):
        return url.store, url.path
    text = os.fspath(url) if isinstance(url, os.PathLike) else url
    if not isinstance(text, str):
        raise UsageError(f"A path must be a str or a pathlib.Path, not {type(text).__name__}.")
    if not text or "\0" in text:
        raise UsageError("A path cannot be empty or hold a NUL character.")
    parts = _URL.fullmatch(text)
    if parts and parts["host"] is None and not isinstance(url, str):
        message = f'pathlib.Path has dropped a "/" from {text}. Pass a URL as a str.'
        raise UsageError(without_passwords(message, [parts["path"], text]))
    if not parts and "://" in text.partition("::")[2]:
        raise UsageError('URLs chained with "::" are not supported. Name the file itself.')
    if not parts:
        return LocalStore(), _absolute(os.path.expanduser(text))
    scheme, host, path = parts["scheme"].lower(), parts["host"] or "", parts["path"] or "/"
    if scheme == "file":
        if host not in ("", "localhost"):
            raise UsageError(f"{text} names a host. Write a local path as file:///folder/name.")
        return LocalStore(), _absolute(path)
    # These are imported here so that a job on the local disk does not pay for them.
    if scheme in ("hdfs", "viewfs"):
        from etl.storage.hdfs.store import HdfsStore

        path = posixpath.normpath("/" + path.lstrip("/"))
        service, path = find_name_service(scheme, host, path, storage_options or {})
        return HdfsStore(service), path
    if scheme in s3_settings.SCHEMES:
        from etl.storage.s3.store import S3Store

        bucket, path, settings = s3_settings.parse(host + path, storage_options or {})
        return S3Store(scheme, bucket, settings), path
    from etl.storage.remote import find_remote

    return find_remote(scheme, host, path, storage_options or {})


def resolve_output(
    url: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None
) -> tuple[OutputStore, str]:
    """Do as `resolve` does, but refuse a store on which output cannot be all-or-nothing."""
    store, path = resolve(url, storage_options)
    if not isinstance(store, OutputStore):
        raise UsageError(
            f"Cannot write to {store.url(path)}: this kind of storage has no atomic rename, so a "
            "failed job could leave half an output. Write to a local path, hdfs:// or s3://."
        )
    return store, path


def resolve_writable(
    url: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None
) -> tuple[WritableStore, str]:
    """Do as `resolve` does, but refuse a store without real folders and an atomic rename."""
    store, path = resolve_output(url, storage_options)
    if not isinstance(store, WritableStore):
        raise UsageError(
            f"Cannot use {store.url(path)} for this: it needs an atomic rename, which S3 lacks. "
            "Use a local path or hdfs://."
        )
    return store, path


def as_committed(store: Store, output: str) -> Store:
    """Return a store that shows just what counts in an output. On S3, more may lie there."""
    if not is_s3(store):
        return store
    from etl.storage.s3.snapshot import Snapshot

    return Snapshot(store, output)


def is_s3(store: Store) -> TypeGuard["S3Store"]:
    """Tell without importing botocore."""
    return isinstance(store, OutputStore) and store.identify("/")[0].startswith("s3://")


def _absolute(path: str) -> str:
    # After a link, ".." leads to the parent of the link's target, which only the disk knows.
    head, up, tail = f"/{path}/".rpartition("/../")
    if up:
        path = f"{os.path.realpath((head + up)[1:])}/{tail}"
    return "/" + os.path.abspath(path).lstrip("/")
