"""Read text, JSON Lines and Parquet files."""

from collections.abc import Sequence
from functools import partial
from typing import Unpack

from etl.dataset import Dataset
from etl.dataset.readers.any_format import read_binary_files, read_files
from etl.formats.decoding import check_encoding
from etl.formats.jsonl.reader import JsonlReader
from etl.formats.options import FileArguments, Paths, SplitArguments
from etl.formats.parquet.reader import ParquetReader
from etl.formats.text.reader import TextReader, check_delimiter
from etl.values.schema import SchemaLike


def read_text(
    paths: Paths,
    *,
    encoding: str = "utf-8",
    delimiter: str | None = None,
    with_offset: bool = False,
    **options: Unpack[FileArguments],
) -> Dataset:
    """Read text files into one column, `line`, as Hadoop's TextInputFormat does.

    Parameters
    ----------
    paths
        One or many files, folders, globs or URLs.
    encoding
        The encoding of files that have no byte order mark: any that Python knows.
    delimiter
        What ends a record. By default LF, CRLF or CR.
    with_offset
        Add the column `offset`, the record's first byte in its file.
    with_path
        Add the column `path`, or one of the given name, which says what file a row came from.
    incremental
        In a write, read only the files that the output lacks.
    on_change
        For a file that has changed since it was loaded: "error", "skip" or "reload".
    loaded
        For a first incremental write to an output that has rows, the files that they came from.
    split_size, min_split_size, max_split_size
        Bytes, or text such as "128MiB". By default a split is one block of the file.
    recursive
        Read subfolders too. Hive partition folders are always read, and become columns.
    storage_options
        Settings for the filesystem.
    compression
        "gzip", "bzip2", "zstd", "xz", Hadoop's "snappy" or "lz4", or None. By default the file's
        ending decides.
    max_record_size
        The longest record to accept, by default "64MiB".
    on_error
        "raise", or "skip" to count bad records and save them beside the output.

    Examples
    --------
    >>> etl.read_text("poem.txt", with_offset=True).to_arrow().to_pydict()
    {'line': ['to be or not to be', 'to see', 'or not'], 'offset': [0, 19, 26]}
    """
    encoding = check_encoding(encoding)
    reader = partial(
        TextReader,
        encoding=encoding,
        delimiter=check_delimiter(delimiter, encoding),
        with_offset=with_offset,
        splits_bzip2=not with_offset,
    )
    return read_files(reader, paths, options)


def read_jsonl(
    paths: Paths,
    *,
    columns: Sequence[str] | None = None,
    schema: SchemaLike | None = None,
    encoding: str = "utf-8",
    **options: Unpack[FileArguments],
) -> Dataset:
    """Read files that hold one JSON object on each line.

    Types are those that the whole input gives: no number loses a digit, and strings stay strings.

    Parameters
    ----------
    columns
        The keys to read, in this order.
    schema
        A `pyarrow.Schema` of all the columns to read, which skips inference, or a dict of the
        types of some.
    paths, encoding, **options
        As for `read_text`.

    Examples
    --------
    >>> with open("events.jsonl", "w") as file:
    ...     print('{"id": 1}', '{"id": 2, "tags": ["new"]}', sep="\\n", file=file)
    >>> etl.read_jsonl("events.jsonl").to_arrow().to_pylist()
    [{'id': 1, 'tags': None}, {'id': 2, 'tags': ['new']}]
    """
    reader = partial(JsonlReader, encoding=check_encoding(encoding), splits_bzip2=True)
    return read_files(reader, paths, options, columns, schema)


def read_parquet(
    paths: Paths,
    *,
    columns: Sequence[str] | None = None,
    schema: SchemaLike | None = None,
    **options: Unpack[SplitArguments],
) -> Dataset:
    """Read Parquet files, passing over the columns, folders and row groups that a job leaves out.

    Parameters
    ----------
    columns
        The columns to read, in this order.
    schema
        A `pyarrow.Schema` of all the columns to read, or a dict of the types of some. By default
        the files' schemas are joined.
    paths, split_size, min_split_size, max_split_size, recursive, storage_options
        As for `read_text`.
    with_path, incremental, on_change, loaded
        As for `read_text`.

    Examples
    --------
    >>> _ = etl.read_csv("sales.csv").write_parquet("sales", partition_by="region")
    >>> north = etl.read_parquet("sales").filter(pc.field("region") == "north")
    >>> north.select("item").to_arrow().to_pydict()
    {'item': ['pen', 'pad']}
    """
    return read_binary_files(ParquetReader, paths, options, columns, schema)
