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
_TOKENS_PER_FILE = 1 << 19
_FEW_TOKENS = 1 << 15

Flags = npt.NDArray[np.bool_]

EVERY_RANGE = np.ones(RANGES, bool)


def joined(arrays: Iterable[Tokens]) -> Tokens:
    return np.concatenate([np.empty(0, np.uint64), *arrays])


def range_of(tokens: Tokens) -> npt.NDArray[np.int64]:
    """Return the range that each token is in, which is its leading bits."""
    return (tokens >> (64 - RANGE_BITS)).view(np.int64)


def checksums(tokens: Tokens) -> Tokens:
    """Add up the tokens of each range, modulo 2^64."""
    sums = np.zeros(RANGES, np.uint64)
    np.add.at(sums, range_of(tokens), tokens)
    return sums


def is_among(tokens: Tokens, ascending: Tokens) -> Flags:
    """Flag the tokens that are among some others, without the copies that `np.isin` makes."""
    if not len(ascending):
        return np.zeros(len(tokens), bool)
    return np.asarray(ascending.take(np.searchsorted(ascending, tokens), mode="clip") == tokens)


class _Pairing:
    """Ascending tokens, each of which can be paired with one equal token."""

    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens
        self._pairs = np.zeros(len(tokens) + 1, np.int32)  # at the first of equal tokens
        self.taken = np.zeros(len(tokens), bool)

    def take(self, others: Tokens) -> Flags:
        """Pair some other ascending tokens, and flag those that find a partner."""
        firsts = np.searchsorted(self._tokens, others)
        equals_before = np.arange(len(others)) - np.searchsorted(others, others)
        places = firsts + self._pairs[firsts] + equals_before
        found: Flags = places < len(self._tokens)
        found[found] = self._tokens[places[found]] == others[found]
        self.taken[places[found]] = True
        np.add.at(self._pairs, firsts[found], np.int32(1))
        return found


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

    def holds(self, tokens: Tokens) -> Flags:
        """Flag the ascending tokens that the ledger has. Of equal ones, only as many as it has."""
        pairing = _Pairing(tokens)
        for each in self if len(tokens) else ():
            pairing.take(each)
        return pairing.taken

    def pruned(self, differ: Flags, known: Tokens) -> dict[str, int]:
        """Return the entries of a ledger that has only the ascending `known` tokens in some ranges.

        A large file that loses none stays as it is. The others are written anew, in few files.
        """
        pairing = _Pairing(known)
        files: dict[str, int] = {}

        def changed() -> Iterator[Tokens]:
            for (name, total), tokens in zip(self.files.items(), self, strict=True):
                kept = ~differ[range_of(tokens)]
                kept[~kept] = pairing.take(tokens[~kept])
                if kept.all() and len(tokens) >= _FEW_TOKENS:
                    files[name] = total
                else:
                    yield tokens[kept]

        for tokens in gathered(changed(), _TOKENS_PER_FILE, len, joined):
            files.update(self.save(tokens))
        return files
