"""Delete replaced files, once the queries that may still be reading them have had their time."""

import json
import posixpath
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress

from etl.errors import EtlError
from etl.hive.places import OWN, Place
from etl.sinks.hive.workspace import Workspace

_RETIRED = f"{OWN}/retired"


def retire(workspace: Workspace, paths: Sequence[str]) -> None:
    """Note files, and folders that end in "/", by their paths in the home."""
    if paths:
        name = f"{time.time_ns()}-{workspace.id}.json"
        workspace.put(f"{_RETIRED}/{name}", json.dumps(paths).encode())


def retired_files(home: Place) -> set[str]:
    return {path for _, _, paths in _lists(home) for path in paths}


def clear(workspace: Workspace, seconds: float, in_use: Callable[[], Collection[str]]) -> None:
    """Delete what was retired so long ago, unless it lies in a location that is `in_use` again."""
    store, used = workspace.store, None
    for since, note, paths in _lists(workspace.home):
        if time.time() - since < seconds:
            continue
        used = set(in_use()) if used is None else used
        unused = [path for path in paths if not _is_in(path, used)]
        with suppress(EtlError):  # They may be another user's, whose run will delete them.
            for path in unused:
                if not path.endswith("/"):
                    store.delete(workspace.path(path))
            above = {folder for path in unused for folder in _folders_above(path)}
            for folder in sorted(above - used - {OWN, ""}, reverse=True):
                store.delete_if_empty(workspace.path(folder))
            store.delete(note)


def _lists(home: Place) -> Iterator[tuple[float, str, list[str]]]:
    for each in (home / _RETIRED).children():
        paths = json.loads(Place(home.store, each.path).read() or "[]")
        inside = [path for path in paths if ".." not in path.split("/")]
        yield int(each.name.partition("-")[0]) / 1e9, each.path, inside


def _folders_above(path: str) -> Iterator[str]:
    while path:
        yield (path := posixpath.dirname(path))


def _is_in(path: str, locations: Collection[str]) -> bool:
    """Whether a reader of one of the locations would come upon a path."""
    for folder in _folders_above(path):
        if folder in locations:
            return True
        if posixpath.basename(folder) == OWN:
            break
    return False
