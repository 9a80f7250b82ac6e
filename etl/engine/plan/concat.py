"""Several queries, one after another."""

from dataclasses import dataclass

import pyarrow as pa

from etl.engine.plan.query import Node, with_steps
from etl.engine.run.partition import Partition
from etl.engine.run.runner import Runner
from etl.errors import ColumnTypeError, EtlError, MissingColumnError
from etl.ops.steps.functions import Unify
from etl.values.schema import widen


@dataclass(frozen=True, eq=False)
class Concat(Node):
    """The partitions of each input in turn, brought to one schema."""

    def outline(self) -> list[str]:
        lines = (
            f"{' ' if number else '+'} {line}"
            for query in self.inputs
            for number, line in enumerate(query.outline())
        )
        return [f"concat of {len(self.inputs)} datasets", *lines]

    def schema(self) -> pa.Schema | None:
        return _joined([query.schema() for query in self.inputs])

    def fingerprint(self) -> int:
        return len(self.inputs)

    def partitions(self, runner: Runner) -> list[Partition]:
        # Each input ends with a step that learns its columns, if a function decides them.
        ends = [Unify(schema=query.schema()) for query in self.inputs]
        partitions = [
            partition
            for query, end in zip(self.inputs, ends, strict=True)
            for partition in query.then(end).partitions(runner)
        ]
        runner.checks.append(lambda done: _joined([e.schema or done.schema_after(e) for e in ends]))
        return with_steps(partitions, Unify(schema=self.schema()))


def _joined(schemas: list[pa.Schema | None]) -> pa.Schema | None:
    """Return the schema of a concatenation, or name the column that does not fit."""
    known = [(i, schema) for i, schema in enumerate(schemas, 1) if schema is not None]
    if not known:
        return None
    # A folder without files has no columns to show, and no rows either.
    (first, whole), *others = [(i, schema) for i, schema in known if len(schema)] or known
    for i, schema in others:
        if odd := [
            n for n in whole.names + schema.names if (n in whole.names) != (n in schema.names)
        ]:
            has, lacks = (first, i) if odd[0] in whole.names else (i, first)
            raise MissingColumnError(
                f'Cannot concat: dataset {has} has a column "{odd[0]}", and dataset {lacks} has '
                "not. Add it with with_columns, or leave it out with select."
            )
        try:
            whole = widen(whole, schema)
        except EtlError as error:
            raise ColumnTypeError(
                f"Cannot concat dataset {i} to those before it. {error} "
                "Cast it to one type first, with with_columns."
            ) from None
    return whole if len(known) == len(schemas) else None
