"""The tokens of the rows that an output has, in files, and checksums over ranges of tokens."""

import base64
import uuid
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from etl.errors import EtlError
from etl.incremental import Destination
from etl.sources.incremental.client_hash import Tokens
from etl.sources.incremental.options import AFRESH
from etl.values.batches import gathered

RANGE_BITS = 10
RANGES = 1 << RANGE_BITS
_TOKENS_PER_FILE = 1 << 20

Flags = npt.NDArray[np.bool_]

EVERY_RANGE = np.ones(RANGES, bool)


def joined(arrays: Iterable[Tokens]) -> Tokens:
    return np.concatenate([np.empty(0, np.uint64), *arrays])


def range_of(tokens: Tokens) -> npt.NDArray[np.intp]:
    """Return the range that each token is in, which is its leading bits."""
    return (tokens >> (64 - RANGE_BITS)).astype(np.intp)


def checksums(tokens: Tokens) -> Tokens:
    """Add up the tokens of each range, modulo 2^64."""
    sums = np.zeros(RANGES, np.uint64)
    np.add.at(sums, range_of(tokens), tokens)
    return sums


def no_checksums() -> str:
    return to_text(np.zeros(RANGES, np.uint64))


def to_text(tokens: Tokens) -> str:
    return base64.b64encode(tokens.astype("<u8").tobytes()).decode()


def from_text(text: str) -> Tokens:
    return np.frombuffer(base64.b64decode(text), "<u8")


@dataclass(frozen=True)
class Ledger:
    """Files of sorted tokens, each by its name and the sum of its tokens."""

    destination: Destination
    files: Mapping[str, int]

    def save(self, tokens: Tokens) -> dict[str, int]:
        """Write tokens to a file for the next ledger, and return its entry."""
        if not len(tokens):
            return {}
        name = f"{uuid.uuid4().hex}.tokens"
        with self.destination.create(name) as stream:
            stream.write(np.sort(tokens).astype("<u8", copy=False).data)
        return {name: int(tokens.sum())}

    def __iter__(self) -> Iterator[Tokens]:
        for name, total in self.files.items():
            with self.destination.open(name) as stream:
                content = stream.read()
            tokens = np.frombuffer(content, "<u8", len(content) // 8)
            if int(tokens.sum()) != total:
                raise EtlError(
                    f"The record of the rows in {self.destination.url} is damaged ({name}). "
                    f"Restore that file, or {AFRESH}."
                )
            yield tokens

    def count(self, distinct: Tokens) -> npt.NDArray[np.int32]:
        """Count how often the ledger holds each of some ascending tokens."""
        counts = np.zeros(len(distinct), np.int32)
        for tokens in self if len(distinct) else ():
            places = np.searchsorted(distinct, tokens).clip(max=len(distinct) - 1)
            np.add.at(counts, places[distinct[places] == tokens], np.int32(1))
        return counts

    def compacted(self, dropped: Flags) -> dict[str, int]:
        """Write the ledger anew in few files, without some ranges, and return their entries."""
        files: dict[str, int] = {}
        kept = (tokens[~dropped[range_of(tokens)]] for tokens in self)
        for tokens in gathered(kept, _TOKENS_PER_FILE, len, joined):
            files |= self.save(tokens)
        return files
