"""The schemas of users' functions, as their outputs so far show them.

No function is called on a sample. Each task takes the schema from the batches that it gets; the
engine then merges what the tasks saw, and runs again those that saw less than the whole.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

import pyarrow as pa

from etl.errors import EtlError
from etl.ops.steps.functions import FunctionStep
from etl.values.schema import is_vague, widen


@dataclass
class Inference:
    """Schemas by step token: `seen` in batches with rows, `guessed` where a step gave none."""

    seen: dict[str, pa.Schema] = field(default_factory=dict)
    guessed: dict[str, pa.Schema] = field(default_factory=dict)

    def learn(self, step: FunctionStep, schema: pa.Schema) -> pa.Schema:
        """Widen a step's schema to hold one more batch, and return it."""
        known = self.seen.get(step.token)
        if known is None or not known.equals(schema):
            try:
                self.seen[step.token] = schema if known is None else widen(known, schema)
            except EtlError as error:
                raise step.explain(error) from None
        return self.seen[step.token]

    def absorb(self, steps: Iterable[FunctionStep], other: "Inference") -> None:
        """Learn what one task saw."""
        for step in steps:
            if step.token in other.seen:
                self.learn(step, other.seen[step.token])

    def adopt_guesses(self, other: "Inference") -> None:
        """Use a task's guessed schema for a step that gave no row in any task."""
        for token, schema in other.guessed.items():
            if len(schema):
                self.seen.setdefault(token, schema)

    def about(self, steps: Iterable[FunctionStep]) -> "Inference":
        """Return what is known of these steps, for a task to start from."""
        return Inference({s.token: self.seen[s.token] for s in steps if s.token in self.seen})

    def agrees_with(self, whole: "Inference") -> bool:
        """Whether a task used the schemas that hold for the whole job."""
        used = self.guessed | self.seen
        return all(whole.seen.get(token, schema).equals(schema) for token, schema in used.items())

    def is_unsure_of(self, step: FunctionStep) -> bool:
        """Whether other rows may well show a column or a type that these did not."""
        token = step.token
        return token in self.guessed or (token in self.seen and is_vague(self.seen[token]))
