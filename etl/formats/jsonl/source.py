"""The JSON Lines source: guess types from the first lines, and check the guess while reading."""

import copy
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from etl.attempt import Attempt, Rejected
from etl.errors import EtlError, UsageError, WrongGuessError, unknown
from etl.formats.decoding import check_encoding
from etl.formats.delimiters import findable
from etl.formats.jsonl.exact import Line, convert_lines, parse_lines
from etl.formats.jsonl.fast import read_fast
from etl.formats.jsonl.shape import Shape, by_key
from etl.formats.jsonl.sizing import Sizer, is_sparse, largest_split
from etl.formats.options import FileArguments, Paths
from etl.formats.records import Records, read_records
from etl.formats.splits import FileSplit
from etl.formats.stream import bad_record
from etl.source import ParallelMap
from etl.sources.files.source import FileSource, Known, Layout
from etl.values.schema import SchemaLike

_SAMPLE_BYTES = 128 << 10
_SPARSE_SAMPLE_BYTES = 1 << 20
_SAMPLE_FILES = 64
_PYTHON_SLOWER = 5
_MOST_COLUMNS = 10_000


@dataclass(frozen=True)
class JsonLayout(Layout):
    """`shapes` holds what was seen under each key. The `given` types are not inferred.

    `line_bytes` is the mean length of the sample's lines.
    """

    shapes: dict[str, Shape] = field(default_factory=dict)
    given: pa.Schema = field(default_factory=lambda: pa.schema([]))
    trusted: bool = False
    line_bytes: float = math.inf


class JsonlSource(FileSource[JsonLayout]):
    """The source behind `etl.read_jsonl`."""

    name = "jsonl"

    def __init__(
        self,
        paths: Paths,
        arguments: FileArguments,
        *,
        columns: Sequence[str] | None = None,
        schema: SchemaLike | None = None,
        encoding: str = "utf-8",
    ) -> None:
        super().__init__(paths, arguments, columns, schema)
        self._encoding = check_encoding(encoding)

    def format_options(self) -> Any:
        return self._encoding

    def splittable(self, file: FileSplit) -> bool:
        return super().splittable(file) and findable(None, self._encoding)

    def inspect(self, files: Sequence[FileSplit], known: Known) -> JsonLayout:
        in_folders = {name for file in files for name, _ in file.partition}
        if known.complete:
            # Records from elsewhere may have the partition columns too.
            keys = [] if known.written else [f for f in self._given if f.name in in_folders]
            schema = pa.schema([*known.types, *(key.with_nullable(True) for key in keys)])
            return JsonLayout(schema, trusted=bool(known.written) and not self._given)
        named = {*self._columns, *known.types.names} - in_folders
        shapes: dict[str, Shape] = {}
        layout, seen, lines = _layout(shapes, known.types, math.inf), 0, 0
        # The sample is a prefix of the input, so that its keys come in their final order.
        with Attempt().active():
            for index, file in enumerate(files):
                for piece in chain.from_iterable(map(_sample_first, self._batches(file))):
                    # Sparse lines are cheap to look at, and dear to read on a wrong guess.
                    sample = _SPARSE_SAMPLE_BYTES if layout.largest_split else _SAMPLE_BYTES
                    enough = 2 * seen >= sample or index >= _SAMPLE_FILES
                    if enough and shapes and named <= shapes.keys():
                        return replace(layout, provisional=True)
                    self._observe(shapes, piece, file, known.types)
                    seen, lines = seen + len(piece.span()), lines + len(piece)
                    layout = _layout(shapes, known.types, seen / lines + 1)
        for name in known.types.names if shapes else ():
            if name not in shapes:
                raise UsageError(unknown("column", name, shapes))
        return layout

    def inspect_all(self, parallel_map: ParallelMap) -> JsonLayout:
        shapes: dict[str, Shape] = {}
        for found in parallel_map(self._observe_all, self.pack(self.plan())):
            for name, shape in found.items():
                shapes.setdefault(name, Shape()).merge(shape)
        return _layout(shapes, self.layout.given, self.layout.line_bytes)

    def read_split(self, split: FileSplit) -> Iterator[pa.Table]:
        layout, wanted = self.layout, self.wanted
        on_bad = partial(self._bad, split)
        every_key = layout.provisional and not (self._columns or self._needed)
        # Late keys inside a wanted object matter too, and Arrow can only refuse all or none.
        nested = any(pa.types.is_nested(each.type) for each in wanted)
        strict = every_key or (layout.provisional and nested)
        parsed = layout.schema if strict else wanted
        sizer = Sizer(parsed, self.options.max_record_size)
        batches = (cut for each in self._batches(split) for cut in sizer.cut(each, split.path))
        for records in batches:
            table = read_fast(
                records,
                parsed,
                other_keys=not strict,
                guessed=layout.provisional,
                trusted=layout.trusted,
            )
            if table is not None:
                yield table
                continue
            lines = parse_lines(records, on_bad)
            if layout.provisional:
                self._require_guess_holds(lines, split, every_key)
            yield from convert_lines(lines, wanted, on_bad)

    def _batches(self, split: FileSplit) -> Iterator[Records]:
        with self.open(split) as stream:
            yield from read_records(stream, split, self.options, self._encoding)

    def _bad(self, split: FileSplit, line: Line, reason: str) -> None:
        bad_record(Rejected(split.path, line.offset, reason, line.record), self.options)

    def _require_guess_holds(self, lines: list[Line], split: FileSplit, every_key: bool) -> None:
        layout, wanted = self.layout, set(self.wanted.names)
        for name, values in by_key([line.value for line in lines]).items():
            if name in layout.given.names or not (every_key or name in wanted):
                continue
            shape = Shape()
            shape.merge(layout.shapes.get(name, shape))
            shape.observe(values)
            if name not in layout.shapes or shape.type() != layout.schema.field(name).type:
                raise WrongGuessError(
                    f'{split.path}, from byte {lines[0].offset}: column "{name}" is '
                    f"{shape.type()}, which the first lines did not show. Name it in schema=."
                )

    def _observe_all(self, splits: Sequence[FileSplit]) -> dict[str, Shape]:
        shapes = copy.deepcopy(self.layout.shapes)
        with Attempt().active():  # Bad records are counted when they are read, not here.
            for split in splits:
                for records in self._batches(split):
                    self._observe(shapes, records, split, self.layout.given)
        return shapes

    def _observe(
        self, shapes: dict[str, Shape], records: Records, split: FileSplit, given: pa.Schema
    ) -> None:
        """Widen the shapes by a batch. Python only looks at a batch that does not fit them."""
        schema = _layout(shapes, given, math.inf).schema
        # Python's work follows the text, and Arrow's the rows times the columns.
        sparse = is_sparse(schema, _PYTHON_SLOWER * len(records.span()) / len(records))
        for piece in Sizer(schema, self.options.max_record_size).cut(records, split.path):
            table = (
                None
                if sparse
                else read_fast(piece, schema, other_keys=False, guessed=True, trusted=False)
            )
            if table is not None and shapes.keys() >= set(given.names):
                for name in shapes.keys() - given.names:
                    shapes[name].observe_array(table[name].combine_chunks())
                continue
            lines = parse_lines(piece, partial(self._bad, split))
            for name, values in by_key([line.value for line in lines]).items():
                shapes.setdefault(name, Shape()).observe([] if name in given.names else values)


def _sample_first(records: Records) -> list[Records]:
    """Cut a batch in two after the lines that make a sample."""
    count = int(np.searchsorted(records.starts, records.starts[0] + _SAMPLE_BYTES))
    return [piece for piece in map(records.pick, (slice(count), slice(count, None))) if piece]


def _layout(shapes: dict[str, Shape], given: pa.Schema, line_bytes: float) -> JsonLayout:
    if sum(shape.leaves() for shape in shapes.values()) > _MOST_COLUMNS:
        raise EtlError(
            f"The records have over {_MOST_COLUMNS:,} different keys, nested ones included, and "
            "each would be a column. Pass a pyarrow.Schema as schema= to name the ones you want. "
            "With pa.string() for its type, an object is read as JSON text."
        )
    types = {name: pa.field(name, shape.type()) for name, shape in shapes.items()}
    types.update((each.name, each) for each in given)
    mixed = [f'"{name}"' for name, shape in shapes.items() if len(shape.kinds) > 1]
    notes = (f"Read as text, for holding mixed types: {', '.join(mixed)}.",) if mixed else ()
    schema = pa.schema(types.values())
    largest = largest_split(schema, line_bytes)
    return JsonLayout(
        schema, False, notes, shapes, given, line_bytes=line_bytes, largest_split=largest
    )
