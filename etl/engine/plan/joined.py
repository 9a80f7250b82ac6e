"""The node that joins two queries."""

from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from etl.engine.plan.join_stages import JoinStages
from etl.engine.plan.query import Node, Query
from etl.engine.run.partition import Partition
from etl.engine.run.runner import Runner
from etl.errors import UsageError
from etl.ops.join.joining import Hand, Joining, Schemas
from etl.ops.steps.columns import Select
from etl.ops.steps.step import Demand, Traceable


@dataclass(frozen=True, eq=False)
class Joined(Node):
    """A join. Its inputs are the left side and the right one."""

    map_only = False

    joining: Joining

    def outline(self) -> list[str]:
        left, right = (query.outline() for query in self.inputs)
        return [*left, f".{self.joining.describe()}", *(f"    {line}" for line in right)]

    def _schemas(self) -> Schemas | None:
        left, right = (query.schema() for query in self.inputs)
        for hand, schema in zip(Hand, (left, right), strict=True):
            if schema is not None:
                self.joining.key_fields(hand, schema)
        return None if left is None or right is None else (left, right)

    def schema(self) -> pa.Schema | None:
        schemas = self._schemas()
        return schemas and self.joining.output_schema(schemas)

    def fingerprint(self) -> Any:
        return [self.joining.keys, self.joining.how, self.joining.suffix]

    def pushed_down(self, demand: Demand | None) -> Node:
        if demand is None or (schemas := self._schemas()) is None:
            return super().pushed_down(None)
        joining = self.joining
        inputs = (self.inputs[h].pushed_down(joining.demand_on(h, demand, schemas)) for h in Hand)
        clashes = joining.clashes.union(schemas[Hand.LEFT].names)
        wanted = None if demand.unseen else demand.columns
        return Joined(replace(joining, clashes=clashes, wanted=wanted), inputs=tuple(inputs))

    def partitions(self, runner: Runner) -> list[Partition]:
        left, right = self.inputs
        if (schemas := self._schemas()) and self.joining.wanted is not None:
            left, right = (
                self.inputs[hand].then(Select(self.joining.needs(hand, schemas), lenient=True))
                for hand in Hand
            )
        return JoinStages(runner, self.joining, (left, right)).partitions()

    # An incremental side brings the rows, and the other is a lookup that is read whole each time.

    @property
    def driving_inputs(self) -> tuple[Query, ...]:
        return tuple(query for query in self.inputs if query.node.is_incremental) or self.inputs

    @property
    def filtering_lookup(self) -> Query | None:
        """The lookup table, if it decides which rows of the incremental read stay."""
        if self.joining.how not in ("inner", "semi", "anti"):
            return None
        return next((query for query in self.inputs if not query.node.is_incremental), None)

    def check_incremental(self, mode: str) -> None:
        if mode not in ("append", "merge"):
            return
        hands = [hand for hand in Hand if self.inputs[hand].node.is_incremental]
        if len(hands) > 1:
            raise UsageError(
                f"Cannot {mode} a join of two incremental reads: the new rows of one would never "
                "meet the earlier rows of the other. Leave out incremental= on the side that is "
                "looked up."
            )
        if self.joining.lone_rows(hands[0].other) is not None:
            raise UsageError(
                f"Cannot {mode} a {self.joining.how} join whose {hands[0].name.lower()} side is an "
                "incremental read: each run would give the other side's rows by what its own new "
                "rows match. Put the incremental read on the left of an inner, left, semi or anti "
                'join, or leave out incremental= and write with mode="overwrite".'
            )

    def passage(self, number: int) -> Traceable:
        hand, schemas = Hand(number), self._schemas()
        columns = self.joining.columns(schemas) if schemas else []
        origins = {c.field.name: name for c in columns if (name := c.origins[hand]) is not None}
        if schemas:  # In the rows that match, a shared key has this side's value too.
            shared = self.joining.keys_of_one_type(schemas)
            origins |= {name: name for name in shared}
        other = " ".join(self.inputs[hand.other].outline())
        return _Passage(f"{self.joining.describe()} with {other}", origins)


@dataclass(frozen=True)
class _Passage(Traceable):
    """What a join does to the rows of one side. It may drop one, or make several of it."""

    drops = True

    text: str
    origins: dict[str, str]

    def describe(self) -> str:
        return self.text

    def origin(self, name: str) -> str | None:
        return self.origins.get(name)
