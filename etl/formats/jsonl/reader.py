"""Read JSON Lines: guess types from the first lines, and check the guess while reading."""

import copy
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any, BinaryIO, ClassVar, Self

import numpy as np
import pyarrow as pa

from etl.attempt import Attempt, Rejected
from etl.errors import EtlError, WrongGuessError
from etl.formats.delimiters import can_find_undecoded
from etl.formats.jsonl.exact import Line, convert_lines, parse_lines
from etl.formats.jsonl.fast import FastReader
from etl.formats.jsonl.shape import Shape, by_key
from etl.formats.jsonl.sizing import cut_batch, is_sparse, largest_split
from etl.formats.reader import NO_COLUMNS, Files, Known, PlanTasks, Reader, Selection
from etl.formats.records import Records, read_records
from etl.formats.splits import FileSplit
from etl.formats.stream import bad_record
from etl.source import Guess, ParallelMap
from etl.values.schema import require_columns

_SAMPLE_BYTES = 128 << 10
_SPARSE_SAMPLE_BYTES = 1 << 20
_SAMPLE_FILES = 64
_PYTHON_SLOWER = 5
_MOST_COLUMNS = 10_000


@dataclass(frozen=True)
class JsonlReader(Reader):
    """The reader behind `etl.read_jsonl`.

    `shapes` holds what was seen under each key, and the `given` types are not inferred.
    `line_bytes` is the sample's mean line length.
    """

    name = "jsonl"
    record_name: ClassVar[str] = "line"

    encoding: str = "utf-8"
    shapes: dict[str, Shape] = field(default_factory=dict)
    given: pa.Schema = NO_COLUMNS
    line_bytes: float = math.inf

    def identity(self) -> list[Any]:
        return [self.encoding]

    def splittable(self, file: FileSplit) -> bool:
        return super().splittable(file) and can_find_undecoded(None, self.encoding)

    def inspect(self, files: Files, known: Known) -> Self:
        written, asked = known.written_as is not None, self.request.given
        if known.complete:
            # Records from elsewhere may have the partition columns too.
            keys = [] if written else [f for f in asked if f.name in known.in_folders]
            schema = pa.schema([*known.types, *(key.with_nullable(True) for key in keys)])
            return replace(self, schema=schema)
        named = {*self.request.columns, *known.types.names}.difference(known.in_folders)
        shapes = {each.name: Shape.of(each.type) for each in known.earlier.schema}
        found, seen, lines = replace(self, given=known.types)._with_shapes(shapes), 0, 0
        # The sample is a prefix of the input, so that its keys come in their final order.
        with Attempt().active():
            for index, file in enumerate(files):
                for piece in chain.from_iterable(map(_sample_first, self._batches(file))):
                    # Sparse lines are cheap to look at, and costly to read on a wrong guess.
                    sample = _SPARSE_SAMPLE_BYTES if found.largest_split else _SAMPLE_BYTES
                    enough = 2 * seen >= sample or index >= _SAMPLE_FILES
                    if enough and shapes and named <= shapes.keys():
                        return replace(found, guess=Guess.COLUMNS | Guess.TYPES)
                    found._observe(shapes, piece, file)
                    seen, lines = seen + len(piece.span()), lines + len(piece)
                    found = replace(found, line_bytes=seen / lines + 1)._with_shapes(shapes)
        if shapes:
            require_columns(known.types.names, shapes)
        return found

    def settle(self, files: Files, plan: PlanTasks, parallel_map: ParallelMap) -> Self:
        shapes: dict[str, Shape] = {}
        for found in parallel_map(self._observe_all, plan()):
            for name, shape in found.items():
                shapes.setdefault(name, Shape()).merge(shape)
        return replace(self._with_shapes(shapes), guess=Guess.NOTHING)

    def read(self, split: FileSplit, selection: Selection) -> Iterator[pa.Table]:
        wanted, guessed = self.wanted(selection), bool(self.guess)
        watched = set(wanted.names) if selection.narrowed else None
        strict = guessed and watched is None
        parsed = self.schema if strict else wanted
        unsure = set(parsed.names).difference(self.given.names) if guessed else ()
        fast = FastReader(parsed, unsure, other_keys=not strict, mixed=True)
        # A list that is too large for its guessed type may turn out to be text.
        nested = {each.name for each in parsed if each.type.num_fields}
        error = WrongGuessError if guessed and nested.difference(self.given.names) else EtlError
        options, on_bad = self.request.options, partial(self._bad, split)
        limit = options.max_record_size
        cut = partial(cut_batch, schema=parsed, path=split.path, max_record_size=limit, error=error)
        # Every error passes through `open`, which reports a changed file in its place.
        with self.open(split) as stream:
            batches = self._records(stream, split)
            for records in chain.from_iterable(map(cut, batches)):
                if (table := fast.read(records)) is not None:
                    yield table
                    continue
                lines = parse_lines(records, on_bad, self.record_name)
                if guessed:
                    self._require_guess_holds(lines, split, watched)
                yield from convert_lines(lines, wanted, on_bad)

    def _batches(self, split: FileSplit) -> Iterator[Records]:
        with self.open(split) as stream:
            yield from self._records(stream, split)

    def _records(self, stream: BinaryIO, split: FileSplit) -> Iterator[Records]:
        return read_records(stream, split, self.request.options, self.encoding)

    def _bad(self, split: FileSplit, line: Line, reason: str) -> None:
        bad_record(Rejected(split.path, line.offset, reason, line.record), self.request.options)

    def _require_guess_holds(
        self, lines: list[Line], split: FileSplit, keys: set[str] | None
    ) -> None:
        """Raise if the lines change the type of one of the keys, or with None add or change any."""
        for name, values in by_key([line.value for line in lines]).items():
            if name in self.given.names or not (keys is None or name in keys):
                continue
            shape = Shape()
            shape.merge(self.shapes.get(name, shape))
            shape.observe(values)
            if name not in self.shapes or shape.type() != self.schema.field(name).type:
                raise WrongGuessError(
                    f'{split.path}, from byte {lines[0].offset}: column "{name}" is '
                    f"{shape.type()}, which the first lines did not show. Name it in schema=."
                )

    def _observe_all(self, splits: Sequence[FileSplit]) -> dict[str, Shape]:
        shapes = copy.deepcopy(self.shapes)
        with Attempt().active():  # Bad records are counted when they are read, not here.
            for split in splits:
                for records in self._batches(split):
                    self._observe(shapes, records, split)
        return shapes

    def _observe(self, shapes: dict[str, Shape], records: Records, split: FileSplit) -> None:
        """Widen the shapes by a batch. Python only looks at a batch that does not fit them."""
        schema, given = self._with_shapes(shapes).schema, set(self.given.names)
        # Python's work follows the text, and the kernels' the rows times the columns.
        sparse = is_sparse(schema, _PYTHON_SLOWER * len(records.span()) / len(records))
        limit = self.request.options.max_record_size
        # Python notes which kinds are mixed in a column of text.
        fast = FastReader(schema, shapes.keys() - given, other_keys=False, mixed=False)
        for piece in cut_batch(records, schema, split.path, limit, EtlError):
            table = None if sparse or not schema else fast.read(piece)
            if table is not None and shapes.keys() >= given:
                for name in shapes.keys() - given:
                    shapes[name].observe_array(table[name].combine_chunks())
                continue
            lines = parse_lines(piece, partial(self._bad, split), self.record_name)
            for name, values in by_key([line.value for line in lines]).items():
                shapes.setdefault(name, Shape()).observe([] if name in given else values)

    def _with_shapes(self, shapes: dict[str, Shape]) -> Self:
        if sum(shape.leaves() for shape in shapes.values()) > _MOST_COLUMNS:
            raise EtlError(
                f"The records have over {_MOST_COLUMNS:,} different keys, nested ones included, "
                "and each would be a column. Pass a pyarrow.Schema as schema= to name the ones you "
                "want. With pa.string() for its type, an object is read as JSON text."
            )
        types = {name: pa.field(name, shape.type()) for name, shape in shapes.items()}
        types.update((each.name, each) for each in self.given)
        mixed = [f'"{name}"' for name, shape in shapes.items() if len(shape.kinds) > 1]
        notes = (f"Read as text, for holding mixed types: {', '.join(mixed)}.",) if mixed else ()
        schema = pa.schema(types.values())
        largest = largest_split(schema, self.line_bytes)
        return replace(self, schema=schema, notes=notes, shapes=shapes, largest_split=largest)


def _sample_first(records: Records) -> list[Records]:
    """Cut a batch in two after the lines that make a sample."""
    count = int(np.searchsorted(records.starts, records.starts[0] + _SAMPLE_BYTES))
    return [piece for piece in map(records.pick, (slice(count), slice(count, None))) if piece]
