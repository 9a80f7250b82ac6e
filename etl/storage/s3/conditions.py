"""Find out whether a store refuses a write whose condition does not hold. Not all do."""

from dataclasses import replace

from etl.storage.base import MissingPathError
from etl.storage.s3.client import ConditionError
from etl.storage.s3.store import ABSENT, S3Store

_STALE = f'"{"0" * 32}"'

_proven: set[tuple[S3Store, bool]] = set()


def heeds_conditions(store: S3Store, scratch: str, *, of_uploads: bool) -> bool:
    """Try it in a `scratch` folder, once in a process: with a put, or with an upload's end."""
    if (store, of_uploads) not in _proven:
        store.put(path := f"{scratch}/probe", b"")
        if any(_takes(store, path, version, of_uploads) for version in (ABSENT, _STALE)):
            return False
        _proven.add((store, of_uploads))
    return True


def _takes(store: S3Store, path: str, version: str, as_upload: bool) -> bool:
    upload = store.start_upload(path, {}) if as_upload else None
    try:
        if upload:
            tag = store.send_part(upload, 1, bytearray())
            store.complete(replace(upload, tags=(tag,)), version)
        else:
            store.put(path, b"", version)
    except (ConditionError, MissingPathError):
        return False
    finally:
        if upload:
            store.abort(upload)
    return True
