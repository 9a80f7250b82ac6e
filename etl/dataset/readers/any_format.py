"""What the readers of all file formats share."""

from collections.abc import Sequence
from typing import cast

from etl.dataset import Dataset
from etl.errors import UsageError, require_known
from etl.formats.options import FileArguments, Paths, SplitArguments
from etl.formats.reader import MakeReader
from etl.sources.files.incremental import IncrementalFiles
from etl.sources.files.source import FileSource
from etl.values.schema import SchemaLike


def read_files(
    make_reader: MakeReader,
    paths: Paths,
    options: FileArguments,
    columns: Sequence[str] | None = None,
    schema: SchemaLike | None = None,
) -> Dataset:
    """Read files of any format, with the options that all formats share."""
    incremental = options.get("incremental", False)
    if incremental not in (True, False, None):
        raise UsageError(
            f"For files, incremental= is True or False, not {incremental!r}. They need no cursor: "
            "the output remembers which of them it has."
        )
    settings = options.get("on_change", "error"), options.get("loaded")
    if not incremental and settings != ("error", None):
        raise UsageError("on_change= and loaded= go with incremental=True.")
    source = IncrementalFiles if incremental else FileSource
    return Dataset(source(make_reader, paths, options, columns, schema))


def read_binary_files(
    make_reader: MakeReader,
    paths: Paths,
    options: SplitArguments,
    columns: Sequence[str] | None,
    schema: SchemaLike | None,
) -> Dataset:
    """Read files of a format that has its own codecs, and no records to set aside."""
    require_known("option", options, SplitArguments.__annotations__)
    return read_files(make_reader, paths, cast(FileArguments, options), columns, schema)
