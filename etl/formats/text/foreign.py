"""Look at the text that another tool wrote, before parts are added to it."""

from collections.abc import Sequence
from contextlib import suppress

from etl.formats.base import Foreign
from etl.formats.compression import DAMAGE, codec_of, decompress
from etl.formats.lines import ENDINGS
from etl.storage.base import Status, Store

_READABLE = (*"0123456789", *ENDINGS.values(), ".deflate")
_SAMPLE_BYTES = 64 << 10


def count_fields(
    store: Store, parts: Sequence[Status], delimiter: str, terminator: str, *, escaped: bool
) -> Foreign:
    """Say how many fields the first lines may have, if they are cut as the new ones will be."""
    widths: set[int] = set()
    if part := next((each for each in parts if each.size and each.name.endswith(_READABLE)), None):
        with store.open(part.path) as stream, suppress(*DAMAGE):
            codec = codec_of(part.name, "infer")
            sample = (decompress(stream, codec) if codec else stream).read(_SAMPLE_BYTES)
            *lines, _ = sample.split(terminator.encode())
            widths = {line.count(delimiter.encode()) + 1 for line in lines}
    # Where values are quoted or escaped, some of the delimiters may be within them.
    return Foreign(widths=frozenset(range(1, max(widths, default=0) + 1) if escaped else widths))
