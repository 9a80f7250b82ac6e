"""Look at an output on S3, interfere with requests, and be a destination for the contract."""

import threading
from contextlib import contextmanager
from dataclasses import dataclass

import pytest

import etl
from etl.storage import resolve
from etl.storage.base import MissingPathError
from etl.storage.s3.client import Client
from etl.storage.s3.store import S3Store
from tests.sinks.destinations import CommitError

_READS = ("get_object", "head_object", "list_objects_v2", "list_multipart_uploads")


def numbers(url, format="csv", **options):
    """Read the column n as our readers do. Return None if the input does not exist."""
    try:
        rows = getattr(etl, f"read_{format}")(url, **options).to_arrow()
    except MissingPathError as error:
        if "The input" not in str(error):
            raise
        return None
    return rows["n"].to_pylist()


def objects(url):
    """Name all objects below a URL, as another tool would find them."""
    store, path = resolve(url)
    return [status.path[len(path) + 1 :] for status in store.walk(path)]


def put(url, content=b""):
    store, path = resolve(url)
    store.put(path, content)


def leftovers(out):
    """List the uploads and objects around an output that are no part of it."""
    parent, _, name = out.rpartition("/")
    store, path = resolve(parent)
    is_folder = f"{name}/_manifest.json" in (found := objects(parent))
    own = {name}
    if is_folder:
        own = {each.removeprefix(f"{parent}/") for each in etl.verify(out).files}
        own |= {f"{name}/_manifest.json", f"{name}/_SUCCESS"}
    return [each for each in found if each not in own] + store.uploads(f"{path}/")


class Killed(BaseException):
    pass


@dataclass
class Steps:
    """Counts the requests that change something."""

    count: int = 0
    has_struck: bool = False


@contextmanager
def at_step(step, strike, *, kills=False):
    """Have `strike(request)` make the change numbered `step`. After a kill, no request is made."""
    steps, lock, real = Steps(), threading.Lock(), Client.call

    def call(client, doing, operation, **arguments):
        with lock:
            if kills and steps.has_struck:
                raise Killed
            is_due = operation not in _READS and steps.count == step
            steps.count += operation not in _READS
            steps.has_struck |= is_due
        if is_due:
            return strike(lambda: real(client, doing, operation, **arguments))
        return real(client, doing, operation, **arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Client, "call", call)
        yield steps


@contextmanager
def at_commit(strike):
    """Have `strike(request)` stand in for the first put of a manifest."""
    real, waiting = S3Store.put, [strike]

    def put(store, path, *arguments):
        if path.endswith("/_manifest.json") and waiting:
            return waiting.pop()(lambda: real(store, path, *arguments))
        return real(store, path, *arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(S3Store, "put", put)
        yield
    assert not waiting


@contextmanager
def killed_at_commit(*, after=False):
    """End a job without any clearing up, when its parts are objects."""

    def die(request):
        if after:
            request()
        patch.setattr(Client, "call", refuse)
        raise Killed

    def refuse(*arguments, **more):
        raise Killed

    with pytest.MonkeyPatch.context() as patch, at_commit(die), pytest.raises(Killed):
        yield


@dataclass
class Bucket:
    """A destination for the contract of all sinks."""

    url: str
    format: str = "parquet"

    def add(self, dataset):
        return getattr(dataset, f"write_{self.format}")(self.url, mode="append")

    def numbers(self):
        return numbers(self.url, self.format) or []

    def break_commit(self, patch):
        """Fail when the parts are objects, and only the manifest is left to put."""
        real = S3Store.put

        def put(store, path, *arguments):
            if path.endswith("/_manifest.json"):
                raise CommitError
            return real(store, path, *arguments)

        patch.setattr(S3Store, "put", put)
