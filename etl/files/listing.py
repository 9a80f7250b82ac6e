"""Turn files, folders and globs into the list of files that a job reads."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from posixpath import dirname, join

from etl.errors import EtlError
from etl.files.globs import alternatives, compile_name, is_glob
from etl.storage.base import MissingPathError, Status, Store
from etl.storage.staging import explain_missing

PARTITION_FOLDER = re.compile(r"([^=]+)=(.*)", re.DOTALL)


@dataclass(frozen=True)
class InputFile:
    """A listed file, and the folder from which the search for it began."""

    store: Store
    status: Status
    root: str

    @property
    def relative(self) -> str:
        """The path below `root`."""
        return self.status.path[len(self.root) :].lstrip("/")


def list_files(inputs: Sequence[tuple[Store, str]], recursive: bool) -> list[InputFile]:
    """List the files of each input in turn, sorted by name. Report all missing inputs at once."""
    files: list[InputFile] = []
    missing = []
    for store, path in inputs:
        root, matches = _match(store, path)
        if not matches:
            missing.append(_describe_missing(store, path))
        for match in matches:
            files += (InputFile(store, each, root) for each in _walk(store, match, recursive))
    if missing:
        more = [f"And {len(missing) - 10} more."] if missing[10:] else []
        raise MissingPathError("\n".join(missing[:10] + more))
    return files


def _hidden(name: str) -> bool:
    # Spark's rule for "_id=1": the folder of a partition column is data, whatever its name.
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _match(store: Store, path: str) -> tuple[str, list[Status]]:
    """Return the folder above all matches, and the matches."""
    if status := store.stat(path):
        return (status.path if status.is_dir else dirname(status.path)), [status]
    if not is_glob(path):
        return path, []
    root = dirname(path)
    while is_glob(root) and not store.stat(root):
        root = dirname(root)
    top = store.stat(root)
    if top is None:
        return root, []
    found = {
        status.path: status
        for pattern in alternatives(path[len(root) :])
        for status in _expand(store, top, [name for name in pattern.split("/") if name])
    }
    return top.path, [found[each] for each in sorted(found, key=lambda each: each.split("/"))]


def _expand(store: Store, status: Status, names: Sequence[str]) -> Iterator[Status]:
    if not names:
        yield status
    elif status.is_dir:
        if literal := store.stat(join(status.path, names[0])):
            children = [literal]
        elif is_glob(names[0]):
            matches = compile_name(names[0]).fullmatch
            children = [each for each in _visible(store, status) if matches(each.name)]
        else:
            children = []
        for child in children:
            yield from _expand(store, child, names[1:])


def _visible(store: Store, folder: Status) -> list[Status]:
    return [
        each
        for each in store.listdir(folder.path)
        if not (_hidden(each.name) if each.is_dir else each.name.startswith(("_", ".")))
    ]


def _walk(
    store: Store, status: Status, recursive: bool, above: tuple[tuple[str, str], ...] = ()
) -> Iterator[Status]:
    if not status.is_dir:
        yield status
        return
    place = store.identify(status.path)
    if place in above:
        raise EtlError(f"{store.url(status.path)} links to a folder above it. Remove the link.")
    for child in _visible(store, status):
        if not child.is_dir:
            yield child
        elif recursive or PARTITION_FOLDER.fullmatch(child.name):
            yield from _walk(store, child, recursive, (*above, place))
        elif next(_walk(store, child, True, (*above, place)), None):
            raise EtlError(
                f"{store.url(child.path)} is a folder inside the input. Pass recursive=True to "
                "read it too, or name the files with a glob such as *.txt."
            )


def _describe_missing(store: Store, path: str) -> str:
    problem = "matches no file" if is_glob(path) else "does not exist"
    message = f"The input {store.url(path)} {problem}."
    # A commit that was cut off may have taken away a folder above it.
    while path != dirname(path) and not store.stat(path):
        if explanation := explain_missing(store, path):
            return f"{message} {explanation}"
        path = dirname(path)
    return message
