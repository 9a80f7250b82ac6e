"""Read Avro data files."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import BinaryIO

import pyarrow as pa

from etl.formats.avro.container import Container
from etl.formats.avro.decoder import Decoder
from etl.formats.avro.schema import parse
from etl.formats.described import Columns, DescribedFile, DescribedReader
from etl.formats.old_dates import rebased
from etl.formats.parquet.calendars import Calendar
from etl.values.batches import BATCH_BYTES, row_bytes
from etl.values.nested import map_leaves

_USUAL_EXPANSION = 3


class AvroFile(DescribedFile):
    """One file, read by the schema in its header."""

    def __init__(self, stream: BinaryIO, size: int) -> None:
        self._container = Container(stream, size)
        self._root = parse(self._container.schema)
        self.fields = list(self._root.type)
        self.decoded_bytes = _USUAL_EXPANSION * size
        metadata = self._container.metadata
        self._calendar = Calendar.of(metadata)
        if metadata.get(b"writer.proleptic") == b"false":  # Hive's mark
            zone = metadata.get(b"writer.time.zone", b"").decode() or None
            self._calendar = replace(self._calendar, dates=True, timestamps=True, zone=zone)

    def columns(self, start: int, end: int, wanted: Mapping[int, pa.Field]) -> Iterator[Columns]:
        decoder = Decoder(self._root, wanted)
        # A NULL takes one byte in the file, and its type's whole width in memory.
        for counts, blocks in self._batches(start, end, row_bytes(wanted.values())):
            arrays = decoder.decode(counts, blocks)
            if self._calendar.dates:
                pairs = zip(arrays, wanted.values(), strict=True)
                arrays = [map_leaves(each, partial(self._rebased, to.name)) for each, to in pairs]
            yield sum(counts), arrays

    def _batches(self, start: int, end: int, width: int) -> Iterator[tuple[list[int], list[bytes]]]:
        counts: list[int] = []
        blocks: list[bytes] = []
        weight = 0
        for count, stored in self._container.blocks(start, end):
            self.bytes_read += len(stored)
            counts.append(count)
            blocks.append(self._container.decompress(stored))
            if (weight := weight + max(len(blocks[-1]), count * width)) >= BATCH_BYTES:
                yield counts, blocks
                counts, blocks, weight = [], [], 0
        if counts:
            yield counts, blocks

    def _rebased(self, name: str, leaf: pa.Array) -> pa.Array:
        is_legacy = self._calendar.legacy_columns([leaf.type], ())
        return rebased(name, leaf, self._calendar.zone) if is_legacy else leaf


@dataclass(frozen=True)
class AvroReader(DescribedReader):
    """The reader behind `etl.read_avro`."""

    name = "avro"
    title = "an Avro data file"

    def file(self, stream: BinaryIO, size: int) -> AvroFile:
        return AvroFile(stream, size)
