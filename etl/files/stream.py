"""Open a planned file: decompress it, decode it, and see that it has not changed."""

import codecs
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

from etl.attempt import Rejected, reject
from etl.errors import EtlError, UsageError
from etl.files.compression import DAMAGE, decompress
from etl.files.options import FileOptions
from etl.files.splits import FileSplit
from etl.storage.base import Store

CHUNK = 4 << 20
_GZIP = b"\x1f\x8b\x08"
_FIRST_OVERRUN = 1 << 12


@contextmanager
def open_file(store: Store, split: FileSplit, codec: str | None) -> Iterator[BinaryIO]:
    """Open a split's file at its first byte. Only a file that is not compressed can seek."""
    try:
        with store.open(split.key) as stream:
            if codec is None or not split.size:
                yield stream
            else:
                try:
                    yield decompress(stream, codec)
                except DAMAGE as error:
                    raise EtlError(
                        f"{split.path}, at or before byte {stream.tell()}: the {codec} archive is "
                        f"cut off or damaged ({error}). Copy the file again."
                    ) from None
    except Exception:
        # A change explains whatever else went wrong.
        _require_unchanged(store, split)
        raise
    _require_unchanged(store, split)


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


def check_encoding(encoding: str) -> str:
    """Return an encoding's standard name. Every reader drops a BOM, so utf-8-sig is utf-8."""
    try:
        "".encode(encoding)
    except (LookupError, TypeError):
        raise UsageError(
            f'There is no encoding {encoding!r}. Use a name such as "utf-16" or "cp1252".'
        ) from None
    return codecs.lookup(encoding).name.removesuffix("-sig")


def transcode(data: Iterable[bytes], encoding: str, path: str, skip: bool) -> Iterator[bytes]:
    """Turn a whole file's chunks into UTF-8.

    Bytes that are not valid raise an error. With `skip` they become bytes that are not valid
    UTF-8 either, so that the reader can reject the record around them.
    """
    decoder = codecs.getincrementaldecoder(encoding)("etl-mark" if skip else "strict")
    position = 0
    try:
        for chunk in data:
            position += len(chunk)
            yield decoder.decode(chunk).encode(errors="surrogateescape")
        yield decoder.decode(b"", final=True).encode(errors="surrogateescape")
    except UnicodeDecodeError as error:
        offset = position - len(error.object) + error.start
        raise EtlError(f"{path}, byte {offset}: {undecodable(error, encoding)}") from None
    except UnicodeError as error:
        raise EtlError(f'{path}: {error}. Pass encoding="{encoding}-le" or "-be".') from None


def _mark(error: UnicodeError) -> tuple[str | bytes, int]:
    """Stand in for each bad byte with one that UTF-8 never holds, in either direction."""
    assert isinstance(error, UnicodeDecodeError | UnicodeEncodeError)
    count = error.end - error.start
    return ("\udcff" if isinstance(error, UnicodeDecodeError) else b"\xff") * count, error.end


codecs.register_error("etl-mark", _mark)


def undecodable(error: UnicodeDecodeError, encoding: str) -> str:
    """Say which bytes are not valid, and what to do."""
    if error.object.startswith(_GZIP):
        return 'this looks like gzip. End the name in .gz, or pass compression="gzip".'
    wide = error.object.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    example = '"utf-16"' if wide and encoding == "utf-8" else '"gb18030" or "cp1252"'
    return (
        f"0x{error.object[error.start : error.end].hex()} is not valid {encoding}. "
        f"Pass the file's encoding=, such as {example}."
    )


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
