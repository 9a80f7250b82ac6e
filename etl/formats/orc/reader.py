"""Read ORC files."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import BinaryIO, Self, cast

import pyarrow as pa

from etl.errors import EtlError
from etl.formats.described import DescribedReader
from etl.formats.orc.file import OrcFile
from etl.formats.reader import Files, Known
from etl.formats.splits import FileSplit


@dataclass(frozen=True)
class OrcReader(DescribedReader):
    """The reader behind `etl.read_orc`.

    Hive once called the columns _col0, _col1 and so on, and kept their names in its metastore.
    Those take the `names` of a whole schema, in order.
    """

    name = "orc"
    title = "an ORC file"

    names: tuple[str, ...] = ()

    def inspect(self, files: Files, known: Known) -> Self:
        names = known.types.names if known.complete and not _are_unnamed(known.types) else ()
        return replace(super().inspect(files, known), names=tuple(names))

    def file(self, stream: BinaryIO, size: int) -> OrcFile:
        file = OrcFile(stream, size)
        if _are_unnamed(file.fields) and not any(name.startswith("_col") for name in self.names):
            for position, name in enumerate(self.names[: len(file.fields)]):
                file.fields[position] = file.fields[position].with_name(name)
        return file

    def joined(self, fields: Iterable[pa.Field]) -> pa.Schema:
        fields = list(fields)
        if self.stored and fields and _are_unnamed(self.stored) != _are_unnamed(fields):
            raise EtlError(
                "Some files name their columns, and others have only Hive's _col0, _col1 and so "
                "on. Pass a pyarrow.Schema of the table's columns, in order, as schema=."
            )
        return super().joined(fields)

    def cut(self, file: FileSplit, split_size: int) -> list[tuple[int, int]]:
        """Join each split that holds no stripe to the one before it."""
        ranges = super().cut(file, split_size)
        if len(ranges) == 1:
            return ranges
        with self.opened(file) as opened:
            middles = cast(OrcFile, opened).middles
        starts = sorted({min(at // split_size * split_size, ranges[-1][0]) for at in middles})[1:]
        return [(a, b - a) for a, b in zip([0, *starts], [*starts, file.size], strict=True)]


def _are_unnamed(fields: Iterable[pa.Field]) -> bool:
    return all(field.name == f"_col{position}" for position, field in enumerate(fields))
