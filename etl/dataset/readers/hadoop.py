"""Read ORC, Avro and SequenceFiles."""

from collections.abc import Sequence
from typing import Unpack

from etl.dataset import Dataset
from etl.dataset.readers.any_format import read_binary_files
from etl.formats.options import Paths, SplitArguments
from etl.values.schema import SchemaLike


def read_orc(
    paths: Paths,
    *,
    columns: Sequence[str] | None = None,
    schema: SchemaLike | None = None,
    **options: Unpack[SplitArguments],
) -> Dataset:
    """Read ORC files by stripe, passing over the columns and folders that a job leaves out.

    Parameters
    ----------
    paths, columns, schema, **options
        As for `read_parquet`. A whole schema also names Hive's columns _col0, _col1 and so on.

    Examples
    --------
    >>> _ = etl.read_csv("sales.csv").write_orc("sales")
    >>> etl.read_orc("sales", columns=["qty"]).to_arrow().to_pydict()
    {'qty': [2, 1, 3]}
    """
    from etl.formats.orc.reader import OrcReader

    return read_binary_files(OrcReader, paths, options, columns, schema)


def read_avro(
    paths: Paths,
    *,
    columns: Sequence[str] | None = None,
    schema: SchemaLike | None = None,
    **options: Unpack[SplitArguments],
) -> Dataset:
    """Read Avro data files, each by its own schema, split at their sync markers.

    Parameters
    ----------
    paths, columns, schema, **options
        As for `read_parquet`.

    Examples
    --------
    >>> _ = etl.read_csv("sales.csv").write_avro("sales")
    >>> etl.read_avro("sales", columns=["item"]).to_arrow().to_pydict()
    {'item': ['pen', 'ink', 'pad']}
    """
    from etl.formats.avro.reader import AvroReader

    return read_binary_files(AvroReader, paths, options, columns, schema)


def read_sequencefile(
    paths: Paths,
    *,
    columns: Sequence[str] | None = None,
    schema: SchemaLike | None = None,
    **options: Unpack[SplitArguments],
) -> Dataset:
    """Read Hadoop's SequenceFiles into the columns `key` and `value`. A NullWritable has none.

    Parameters
    ----------
    schema
        With {"value": pa.binary()}, a Writable of your own class comes as its serialized bytes.
    paths, columns, **options
        As for `read_parquet`.

    Examples
    --------
    A file as Hadoop writes it, with one Text and one IntWritable:

    >>> classes = b"\\x19org.apache.hadoop.io.Text org.apache.hadoop.io.IntWritable"
    >>> with open("counts.seq", "wb") as file:
    ...     _ = file.write(b"SEQ\\6" + classes + bytes(6) + b"0123456789abcdef")
    ...     _ = file.write(b"\\0\\0\\0\\7\\0\\0\\0\\3\\2to\\0\\0\\0\\3")
    >>> etl.read_sequencefile("counts.seq").to_arrow().to_pylist()
    [{'key': 'to', 'value': 3}]
    """
    from etl.formats.sequencefile.reader import SequenceFileReader

    return read_binary_files(SequenceFileReader, paths, options, columns, schema)
