"""WordCount on 1 GB of made-up words, of which there are well over a million.

As in a language, a word's frequency falls with its rank, and the frequent words are the short ones.
"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from benchmarks import data
from benchmarks.case import Job
from benchmarks.cases import wordcount

if TYPE_CHECKING:
    import numpy as np

_SEED = 1
_WORDS = 2_000_000
_WORDS_PER_LINE = 12
_PIECE = 1_000_000


def prepare(scale: float) -> dict[str, object]:
    def make(path: Path) -> None:
        import numpy as np
        import pyarrow as pa

        random = np.random.default_rng(_SEED)
        words = pa.array(_vocabulary(random))
        with path.open("wb") as file:
            while (lacking := int(scale * 1e9) - file.tell()) > 0:
                ranks = (_WORDS ** random.random(min(_PIECE, lacking // 8 + 1))).astype(int) - 1
                _, offsets, content = words.take(ranks).buffers()
                ends = np.frombuffer(offsets, np.int32)[1 : len(ranks) + 1]
                text = np.frombuffer(content, np.uint8)[: ends[-1]].copy()
                text[ends[::-_WORDS_PER_LINE] - 1] = ord("\n")
                file.write(text)

    return {"text": str(data.kept(f"vocabulary-{scale:g}.txt", make))}


def _vocabulary(random: "np.random.Generator") -> list[str]:
    """List words from the most frequent on, each with a space after it. A few are not ASCII."""
    import numpy as np

    lengths = np.log10(np.arange(_WORDS) + 10).astype(int) + random.integers(1, 9, _WORDS)
    alphabet = np.array([ord(each) for each in "abcdefghijklmnopqrstuvwxyz" * 4 + "éя"], np.uint32)
    letters = random.choice(alphabet, lengths.sum()).tobytes().decode("utf-32-le")
    ends = np.cumsum(lengths).tolist()
    return [letters[start:end] + " " for start, end in zip([0, *ends], ends, strict=False)]


def expected(job: Job) -> int:
    from collections import Counter

    counts: Counter[bytes] = Counter()
    with open(job.text, "rb") as file:
        while lines := file.readlines(1 << 24):
            counts.update(b"".join(lines).split())
    return wordcount.summary(counts)


CASE = replace(
    wordcount.CASE,
    name="vocabulary",
    title="WordCount on 1 GB with two million distinct words",
    prepare=prepare,
    expected=expected,
    contenders=tuple(each for each in wordcount.CASE.contenders if not each.slow),
    targets=wordcount.CASE.targets[:1],
)
