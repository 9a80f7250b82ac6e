"""Recognise this package's own outputs, whose manifest holds their exact schema."""

import logging
from collections.abc import Sequence
from functools import cache
from operator import attrgetter
from posixpath import basename, dirname, join

from etl.errors import EtlError, TransientError
from etl.sources.files.listing import InputFile
from etl.storage import manifest
from etl.storage.base import Store
from etl.storage.s3.names import output_of

_how_written = attrgetter("schema", "format", "partition_by")


def find_manifest(
    files: Sequence[InputFile], roots: Sequence[tuple[Store, str]], format_name: str
) -> manifest.Manifest | None:
    """Return one of the files' manifests, if those agree and list every file as it is.

    `roots` is searched if there are no files, as in a partitioned output without rows.
    """
    folders = dict.fromkeys((file.store, _first_to_ask(file)) for file in files)
    load = cache(load_manifest)
    written, sizes, seen = None, {}, set()
    for store, folder in folders or roots:
        while (found := load(store, folder)) is None and "=" in basename(folder):
            folder = dirname(folder)
        if found is None or found.format["name"] != format_name:
            return None
        if (store, folder) not in seen:
            seen.add((store, folder))
            written = written or found
            if _how_written(written) != _how_written(found):
                return None
            sizes.update({(store, join(folder, each.path)): each.bytes for each in found.files})
    if any(sizes.get((file.store, file.status.path)) != file.status.size for file in files):
        return None
    return written


def _first_to_ask(file: InputFile) -> str:
    """A part's name on S3 tells its output, which saves a request for each partition."""
    return output_of(file.store, file.status.path) or dirname(file.status.path)


def load_manifest(store: Store, folder: str) -> manifest.Manifest | None:
    """Return a folder's manifest, or None if it has none that can be read."""
    try:
        return manifest.load(store, folder)
    except TransientError:
        raise
    except EtlError as error:
        # Other tools use the name too, and a hidden file must not keep the data from being read.
        logging.getLogger("etl").warning("Reading without the manifest. %s", error)
        return None
