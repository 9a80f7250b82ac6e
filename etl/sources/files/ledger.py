"""The record of the files that an output has loaded, and the digest of a file's bytes."""

import gzip
import hashlib
import json
import uuid
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from etl.errors import EtlError, TransientError
from etl.formats.splits import FileSplit
from etl.formats.stream import open_file
from etl.incremental import Destination
from etl.storage.base import Store
from etl.storage.s3.names import one_scheme

AFRESH = 'load afresh with mode="overwrite", which keeps only the files that are there now'

_BLOCK = 1 << 20


class Entry(NamedTuple):
    """A file as the load numbered `run` saw it. Of two entries for a file, the greater holds.

    `digest` is None for a file that was never opened. One that gave no rows may change freely.
    """

    run: int
    gave_rows: bool
    size: int
    version: str
    digest: int | None


@dataclass(frozen=True)
class Ledger:
    """Entries by each file's real path. They are stored in `segments`, which never change."""

    segments: Mapping[str, Mapping[str, Entry]]
    entries: Mapping[str, Entry]

    @classmethod
    def load(cls, destination: Destination, names: Iterable[str]) -> "Ledger":
        segments = {name: _read(destination, name) for name in dict.fromkeys(names)}
        return cls(segments, _newest(segments.values()))

    def save(self, destination: Destination, new: Mapping[str, Entry]) -> tuple[str, ...]:
        """Write a run's entries, and name all the segments of the next ledger.

        Segments of about their size are folded in. So there are few, and a night writes little.
        """
        kept = sorted(self.segments, key=lambda name: len(self.segments[name]), reverse=True)
        while kept and len(self.segments[kept[-1]]) <= 2 * len(new):
            new = _newest([self.segments[kept.pop()], new])
        name = f"{uuid.uuid4().hex}.files.json.gz"
        with destination.create(name) as stream:
            stream.write(gzip.compress(json.dumps(new, sort_keys=True).encode(), 6))
        return (*kept, name)


def _newest(segments: Iterable[Mapping[str, Entry]]) -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    for segment in segments:
        rivals = entries.keys() & segment.keys()
        newer = {path: entries[path] for path in rivals if entries[path][:2] > segment[path][:2]}
        entries |= {**segment, **newer}
    return entries


def _read(destination: Destination, name: str) -> dict[str, Entry]:
    try:
        with destination.open(name) as stream:
            saved = json.loads(gzip.decompress(stream.read()))
        # An earlier release told s3a:// from s3://.
        return {one_scheme(path): Entry(*entry) for path, entry in saved.items()}
    except TransientError:
        raise
    except (EtlError, OSError, EOFError, zlib.error, KeyError, TypeError, ValueError) as error:
        raise EtlError(
            f"The list of the files that {destination.url} has loaded cannot be read: {error} "
            f"Restore {name}, or {AFRESH}."
        ) from None


def digest_of(store: Store, split: FileSplit) -> int:
    """Hash the blocks that begin in a split. See `whole_digest` for those of a file's splits."""
    starts = range(-(-split.start // _BLOCK) * _BLOCK, split.end, _BLOCK)
    hashes = []
    if starts:
        with open_file(store, split, None) as stream:
            stream.seek(starts[0])
            for start in starts:
                block = hashlib.sha256(start.to_bytes(8))
                block.update(stream.read(min(_BLOCK, split.size - start)))
                hashes.append(int.from_bytes(block.digest()[:8]))
    return whole_digest(hashes)


def whole_digest(digests: Iterable[int]) -> int:
    """Join the digests of parts, to the same number wherever the file was cut."""
    return sum(digests) % (1 << 64)
