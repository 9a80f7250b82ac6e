"""Whole jobs, built from the public operations."""

from typing import Any

from etl.dataset import Dataset
from etl.dataset.readers.files import read_text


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
    words = read_text(paths, **read_text_options).split_words("line")
    return words.groupby("word", partitions=partitions).agg(count=("word", "size"))
