"""Run a source as a job does, without Dask, so that thousands of tiny splits stay quick."""

import pickle

import pyarrow as pa

import etl
from etl.errors import WrongGuessError
from etl.storage import resolve
from etl.values.schema import empty_table


def source_of(dataset):
    (source,) = dataset._query.sources
    return source


def text_source(paths, **options):
    return source_of(etl.read_text(paths, **options))


def jsonl_source(paths, columns=None, schema=None, **options):
    return source_of(etl.read_jsonl(paths, columns=columns, schema=schema, **options))


def parquet_source(paths, columns=None, schema=None, **options):
    return source_of(etl.read_parquet(paths, columns=columns, schema=schema, **options))


def serial_map(function, items):
    return [pickle.loads(pickle.dumps(function))(item) for item in items]


def read_guess(source):
    with source.session() as pinned:
        shipped = pickle.loads(pickle.dumps(pinned))
        tables = [table for split in pinned.plan() for table in shipped.read(split)]
        for table in tables:
            table.validate(full=True)
        return pa.concat_tables(tables or [empty_table(pinned.schema)])


def read_all(source):
    try:
        return read_guess(source)
    except WrongGuessError:
        return read_guess(source.settle(serial_map))


def put(url, data=b""):
    """Write a file, and the folders above it, on the local disk or HDFS."""
    store, path = resolve(url)
    names = path.split("/")
    for depth in range(2, len(names)):
        if store.stat(folder := "/".join(names[:depth])) is None:
            store.mkdir(folder)
    store.delete(path)
    with store.create(path) as stream:
        stream.write(data.encode() if isinstance(data, str) else data)
    return str(url)
