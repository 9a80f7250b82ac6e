"""Run steps over a stream of batches, and keep each stream to one schema."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import pyarrow as pa

from etl.attempt import Attempt, current
from etl.errors import EtlError
from etl.ops.steps.functions import FunctionStep, UserStep
from etl.ops.steps.inference import Inference
from etl.ops.steps.step import BroadcastStep, TypedStep
from etl.spreading import spread
from etl.values.schema import conform, empty_table, is_alike, widen_type

Step = TypedStep | FunctionStep
TaskStep = Step | BroadcastStep


class SchemaWidenedError(Exception):
    """A batch needs a wider schema than those already passed on, so its task must start again."""


def run_steps(
    steps: Sequence[TaskStep], tables: Iterable[pa.Table], inference: Inference
) -> Iterator[pa.Table]:
    """Apply the steps in turn. A stream always has a table, if only to carry its schema."""
    stream = iter(tables)
    for step in steps:
        if isinstance(step, FunctionStep):
            stream = _run_function(step, stream, inference)
        else:
            stream = step.run(stream)
    return stream


def output_schema(step: Step, schema: pa.Schema | None) -> pa.Schema | None:
    """Return what a step makes of a schema, or None where only running it can tell."""
    if isinstance(step, FunctionStep):
        return step.schema
    return None if schema is None else step.apply_if_known(empty_table(schema)).schema


def function_steps(steps: Iterable[TaskStep]) -> list[FunctionStep]:
    return [step for step in steps if isinstance(step, FunctionStep)]


def _run_function(
    step: FunctionStep, tables: Iterator[pa.Table], inference: Inference
) -> Iterator[pa.Table]:
    sent = None
    hint = None  # from a batch without rows, whose types count only if no batch has rows
    called, empty = False, None

    def with_rows() -> Iterator[pa.Table]:
        nonlocal called, empty
        for table in tables:
            if table.num_rows:
                called = True
                yield table
            else:
                empty = table

    for output in _outputs(step, with_rows()):
        if not output.num_rows:
            hint = output.schema
            continue
        schema = step.schema
        if schema is None:
            schema = inference.learn(step, _with_given_types(step, output.schema))
        if sent is not None and not schema.equals(sent):
            raise SchemaWidenedError
        sent = schema
        try:
            if step.schema is not None and not output.schema.equals(schema):
                _require_same_kinds(step, schema, output.schema)
            conformed = conform(output, schema)
        except EtlError as error:
            raise step.explain(error) from None
        yield conformed
    if sent is None:
        schema = inference.seen.get(step.token, step.schema)
        if schema is None:
            hint = hint if called else _schema_of_nothing(step, empty)
            schema = inference.guessed[step.token] = _with_given_types(step, hint or pa.schema([]))
        yield empty_table(schema)


def _outputs(step: FunctionStep, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    for first in tables:  # Only a task that has begun to read knows whether it may spread.
        batches = chain(iter([first]), tables)
        del first
        if isinstance(step, UserStep) and current().spreads_functions:
            yield from spread(step.outputs, batches)
        else:
            yield from chain.from_iterable(map(step.outputs, batches))


def _require_same_kinds(step: FunctionStep, sampled: pa.Schema, later: pa.Schema) -> None:
    """Types from a sample were not asked for, so they must not turn "007" into 7, for one."""
    unasked = set(sampled.names) - set(step.types.names)
    for field in (each for each in later if each.name in unasked):
        first, then = sampled.field(field.name).type, field.type
        if is_alike(first, then):
            continue
        # An integer type cannot round, so it may try any number.
        wider = widen_type(field.name, first, then)
        if wider != first and not pa.types.is_integer(first):
            raise EtlError(f'Column "{field.name}" is {first} in some rows and {then} in others.')


def _with_given_types(step: FunctionStep, schema: pa.Schema) -> pa.Schema:
    if len(set(schema.names)) < len(schema):
        twice = next(name for name in schema.names if schema.names.count(name) > 1)
        raise EtlError(f'{step.describe()} gave two columns called "{twice}". Rename one.')
    return pa.schema({field.name: field for field in [*schema, *step.types]}.values())


def _schema_of_nothing(step: FunctionStep, empty: pa.Table) -> pa.Schema | None:
    """Ask a function what it makes of no rows. Many cannot say, and that is no fault."""
    with contextlib.suppress(Exception), Attempt().active():
        for output in step.outputs(empty):
            return output.schema
    return None
