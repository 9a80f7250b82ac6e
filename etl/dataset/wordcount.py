"""Whole jobs, built from the public operations."""

from typing import Any

import numpy as np
import pyarrow as pa

from etl.dataset import Dataset
from etl.dataset.readers.files import read_text
from etl.values.arrays import from_offsets, offsets_and_bytes, to_arrow, whole

_WORDS = pa.schema([pa.field("word", pa.string(), nullable=False)])


def wordcount(paths: Any, *, partitions: int | None = 1, **read_text_options: Any) -> Dataset:
    """Count the words in text files, as Hadoop's WordCount does.

    Words are separated by space, tab, line feed, carriage return and form feed, and by nothing
    else. Case and punctuation are kept.

    Parameters
    ----------
    paths
        One or many files, folders, globs or URLs.
    partitions
        The number of reducers, and so of output files. Each holds the words that Hadoop's would.
        With None, the number follows the data.
    **read_text_options
        Passed to `read_text`.

    Returns
    -------
    Dataset
        The columns `word` and `count`, each part in the byte order of its words.

    Examples
    --------
    >>> etl.wordcount("poem.txt").to_arrow().to_pydict()
    {'word': ['be', 'not', 'or', 'see', 'to'], 'count': [2, 2, 2, 1, 3]}
    """
    return (
        read_text(paths, **read_text_options)
        .map_batches(split_words, schema=_WORDS)
        .groupby("word", partitions=partitions)
        .agg(count=("word", "size"))
    )


def split_words(lines: pa.Table) -> pa.Table:
    """Cut lines into words. Arrow's own splitting is slower, and also cuts at a vertical tab."""
    line_starts, text = offsets_and_bytes(whole(lines["line"]))
    # in_word[i + 1] tells of byte i. Bytes 9 to 13 separate words, but for 11, the vertical tab.
    in_word = np.zeros(len(text) + 2, bool)
    in_word[1:-1] = (text != ord(" ")) & ((text - 9 > 4) | (text == 11))
    is_cut = in_word[1:] != in_word[:-1]
    is_cut[line_starts] = True
    cuts = np.flatnonzero(is_cut)
    words_and_gaps = from_offsets(pa.string(), cuts, text)
    words = words_and_gaps.take(to_arrow(np.flatnonzero(in_word[1:].take(cuts[:-1]))))
    return pa.Table.from_arrays([words], schema=_WORDS)
