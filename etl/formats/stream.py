"""Open a planned file: decompress it, read it in chunks, and see that it has not changed."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import BinaryIO

import numpy as np

from etl.attempt import Rejected, reject
from etl.errors import EtlError
from etl.formats.compression import DAMAGE, decompress
from etl.formats.options import FileOptions
from etl.formats.splits import FileSplit
from etl.storage.base import Store
from etl.values.batches import in_halves

CHUNK = 4 << 20
_FIRST_OVERRUN = 1 << 12

# The memory that reading one chunk may take, and what each record and field needs of it.
_DECODED_BYTES = 32 << 20
_RECORD_BYTES = 64
_FIELD_BYTES = 16
_STRIDE = 251  # Looking at so few bytes costs next to nothing.


@contextmanager
def open_file(store: Store, split: FileSplit, codec: str | None) -> Iterator[BinaryIO]:
    """Open a split's file at its first byte. Only a file that is not compressed can seek."""
    try:
        with store.open(split.key) as stream:
            if codec is None or not split.size:
                yield stream
            else:
                try:
                    with decompress(stream, codec) as text:
                        yield text
                except DAMAGE as error:
                    where = f"{split.path}, at or before byte {stream.tell()}"
                    raise damaged(where, codec, error) from None
    except Exception:
        # A change explains whatever else went wrong.
        _require_unchanged(store, split)
        raise
    _require_unchanged(store, split)


def damaged(where: str, codec: str, fault: object) -> EtlError:
    """Make the error for an archive that does not decompress."""
    return EtlError(
        f"{where}: the {codec} archive is cut off or damaged ({fault}). Copy the file again."
    )


def _require_unchanged(store: Store, split: FileSplit) -> None:
    now = store.stat(split.key)
    if now is None or (now.size, now.version) != (split.size, split.version):
        raise EtlError(
            f"{split.path} has changed{'' if now else ' (it is gone)'} since the job was planned. "
            "Run the job again once nothing writes to its input."
        ) from None


def chunks(stream: BinaryIO, expected: int | None = None) -> Iterator[bytes]:
    """Read on to the end of the file. Past `expected` bytes, reads start small again."""
    overrun = _FIRST_OVERRUN
    while True:
        size = CHUNK if expected is None else min(CHUNK, max(expected, 0) + overrun)
        if not (data := stream.read(size)):
            return
        yield data
        if expected is not None and (expected := expected - len(data)) < 0:
            overrun = min(CHUNK, overrun * 4)


def limit_decoded_size(
    data: Iterable[bytes], ends: bytes, delimiter: bytes, path: str
) -> Iterator[bytes]:
    """Cut chunks further where their records and fields are so short that they decode to more.

    A record ends with one of the bytes in `ends`, and may get a copy of its file's `path`.
    """
    weights = np.ones(256, np.int64)
    weights[list(delimiter)], weights[list(ends)] = _FIELD_BYTES, _RECORD_BYTES + len(path)

    def is_light(chunk: bytes) -> bool | None:
        sample = np.frombuffer(chunk, np.uint8)[::_STRIDE]
        return bool(_STRIDE * weights.take(sample).sum() <= _DECODED_BYTES) or None

    return map(itemgetter(0), chain.from_iterable(map(partial(in_halves, attempt=is_light), data)))


def too_long(path: str, offset: int, options: FileOptions) -> EtlError:
    """Make the error for a record over the size limit."""
    return EtlError(
        f"{path}, byte {offset}: a record is longer than the limit of "
        f"{options.max_record_size:,} bytes. Check the delimiter, or raise max_record_size."
    )


def bad_record(rejected: Rejected, options: FileOptions) -> None:
    """Raise for a bad record, or under on_error="skip" count it and keep it."""
    if options.on_error != "skip":
        raise EtlError(
            f"{rejected.path}, byte {rejected.offset}: {rejected.reason} "
            'To set such records aside, pass on_error="skip".'
        ) from None
    reject(rejected)
