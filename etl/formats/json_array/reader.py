"""Read a JSON array of objects. Its items are typed and checked as lines of JSON Lines are."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import BinaryIO

from etl.formats.decoding import HEAD_SIZE, TextFile
from etl.formats.json_array.items import read_items
from etl.formats.jsonl.reader import JsonlReader
from etl.formats.records import Records, valid_records
from etl.formats.splits import FileSplit
from etl.formats.stream import chunks, limit_decoded_size
from etl.values.strings import is_utf8


@dataclass(frozen=True)
class JsonArrayReader(JsonlReader):
    """The reader behind `etl.read_json`. Offsets count the bytes of the file's text in UTF-8."""

    name = "json"
    record_name = "item"

    def splittable(self, file: FileSplit) -> bool:
        return False  # Only what comes before a comma tells how deep in an item it lies.

    def _records(self, stream: BinaryIO, split: FileSplit) -> Iterator[Records]:
        options, head = self.request.options, stream.read(HEAD_SIZE)
        file = TextFile.of(split.path, head, self.encoding)
        data: Iterator[bytes] = chain(
            [head[file.start :] + next(chunks(stream), b"")], chunks(stream)
        )
        if file.encoding != "utf-8":
            data = file.transcode(data, options.on_error == "skip")
        data = limit_decoded_size(data, b"}", b"", split.path)
        for items in read_items(data, file.start, split.path, options):
            if is_utf8(items.span()):
                yield items
            elif valid := valid_records(items, "utf-8", split.path, options):
                yield valid
