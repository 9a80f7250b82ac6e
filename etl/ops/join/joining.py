"""A join as a value: which rows it gives, and with which columns."""

import enum
from dataclasses import dataclass, replace

import pyarrow as pa

from etl.errors import ColumnTypeError, EtlError, MissingColumnError, UsageError, require_known
from etl.ops.join.keys import key_type
from etl.ops.steps.step import Demand
from etl.values.schema import TEXT_BY_DEFAULT, require_columns, widen_type
from etl.values.spelling import is_text
from etl.values.wrappers import unwrap


class Hand(enum.IntEnum):
    """One of the two sides of a join. It is also its place in a pair."""

    LEFT = 0
    RIGHT = 1

    @property
    def other(self) -> "Hand":
        return Hand(1 - self)


Schemas = tuple[pa.Schema, pa.Schema]

_LONE_ROWS = {
    "inner": (None, None),
    "left": (False, None),
    "right": (None, False),
    "full": (False, False),
    "semi": (True, None),
    "anti": (False, None),
}


@dataclass(frozen=True)
class Column:
    """A column of the result, and its name on each side that it is taken from."""

    field: pa.Field
    origins: tuple[str | None, str | None]


@dataclass(frozen=True)
class Joining:
    """The keys of each side, and the kind of join.

    Attributes
    ----------
    clashes, wanted
        Once a query is pushed down, its sides may lack columns. These are then the names that both
        sides had, and those of the result that are needed, or None for all.
    """

    keys: tuple[tuple[str, ...], tuple[str, ...]]
    how: str
    suffix: str
    clashes: frozenset[str] = frozenset()
    wanted: frozenset[str] | None = None

    def __post_init__(self) -> None:
        require_known("kind of join", [self.how], _LONE_ROWS)

    def describe(self) -> str:
        pairs = (a if a == b else f"{a} = {b}" for a, b in zip(*self.keys, strict=True))
        return f"join({self.how}, on {', '.join(pairs)})"

    @property
    def has_pairs(self) -> bool:
        """Whether two rows that match make a row of the result."""
        return self.how not in ("semi", "anti")

    def lone_rows(self, hand: Hand) -> bool | None:
        """Say which rows of a side come by themselves: those with a match, without one, or none."""
        return _LONE_ROWS[self.how][hand]

    def is_padded(self, hand: Hand) -> bool:
        """Whether some rows of the result have NULLs in place of a side's row."""
        return self.has_pairs and self.lone_rows(hand.other) is not None

    @property
    def shared_keys(self) -> list[str]:
        """The keys that have one name on both sides, and so are one column, as in SQL's USING."""
        return [left for left, right in zip(*self.keys, strict=True) if left == right]

    def key_types(self, schemas: Schemas) -> list[pa.DataType]:
        """Return the types in which the keys are compared, or say why they cannot be."""
        left, right = (self.key_fields(hand, schemas[hand]) for hand in Hand)
        types = [key_type(a.type, b.type) for a, b in zip(left, right, strict=True)]
        for a, b, kind in zip(left, right, types, strict=True):
            if kind is None:
                advice = f" {TEXT_BY_DEFAULT}" if is_text(a.type) or is_text(b.type) else ""
                raise ColumnTypeError(
                    f'Cannot join "{a.name}", which is {a.type}, with "{b.name}", which is '
                    f"{b.type}. Give them one type that is not nested, with cast or with_columns."
                    + advice
                )
        return types

    def key_fields(self, hand: Hand, schema: pa.Schema) -> list[pa.Field]:
        schema = self._with_keys(hand, schema)
        try:
            require_columns(self.keys[hand], schema.names)
        except MissingColumnError as error:
            raise MissingColumnError(f"On the {hand.name.lower()} of the join: {error}") from None
        return [schema.field(name) for name in self.keys[hand]]

    def _with_keys(self, hand: Hand, schema: pa.Schema) -> pa.Schema:
        """Give a side its keys if it has no columns, as after a function that gave no rows."""
        return schema if len(schema) else pa.schema(dict.fromkeys(self.keys[hand], pa.null()))

    def keys_of_one_type(self, schemas: Schemas) -> list[str]:
        """Name the shared keys in which two rows that match cannot differ, as 0.0 and -0.0 do."""
        pairs = zip(*(self.key_fields(hand, schemas[hand]) for hand in Hand), strict=True)
        alike = (a for a, b in pairs if (a.name, a.type) == (b.name, b.type))
        return [field.name for field in alike if not pa.types.is_floating(unwrap(field.type))]

    def output_schema(self, schemas: Schemas) -> pa.Schema:
        return pa.schema([column.field for column in self.columns(schemas)])

    def columns(self, schemas: Schemas) -> list[Column]:
        """Check the join, and list the left side's columns and then the right side's."""
        self.key_types(schemas)
        left, right = (self._with_keys(hand, schemas[hand]) for hand in Hand)
        shared = self.shared_keys if self.has_pairs else []
        columns = [
            self._shared(field, right.field(field.name))
            if field.name in shared
            else Column(self._padded(Hand.LEFT, field), (field.name, None))
            for field in left
        ]
        clashes = self.clashes.union(left.names)
        for field in right if self.has_pairs else ():
            if field.name not in shared:
                named = field.with_name(field.name + self.suffix * (field.name in clashes))
                columns.append(Column(self._padded(Hand.RIGHT, named), (None, field.name)))
        names = [column.field.name for column in columns]
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise UsageError(
                f'The join would have two columns named "{twice}". Pass another suffix=, or '
                "rename or drop one first."
            )
        if self.wanted is None:
            return columns
        return [column for column in columns if column.field.name in self.wanted] or columns[:1]

    def _padded(self, hand: Hand, field: pa.Field) -> pa.Field:
        return field.with_nullable(True) if self.is_padded(hand) else field

    def _shared(self, left: pa.Field, right: pa.Field) -> Column:
        name = left.name
        if not self.is_padded(Hand.LEFT):
            return Column(left, (name, None))
        if not self.is_padded(Hand.RIGHT):
            return Column(right, (None, name))
        try:
            kind = widen_type(name, left.type, right.type)
        except EtlError:
            raise ColumnTypeError(
                f'A full join gives "{name}" the values of both sides, and no type holds both '
                f"{left.type} and {right.type}. Cast one side, or rename it to keep both columns."
            ) from None
        field = left.with_type(kind).with_nullable(left.nullable or right.nullable)
        return Column(field, (name, name))

    def needs(self, hand: Hand, schemas: Schemas) -> tuple[str, ...]:
        """Name the columns of a side that take part."""
        taken = {column.origins[hand] for column in self.columns(schemas)}.union(self.keys[hand])
        return tuple(name for name in schemas[hand].names if name in taken)

    def demand_on(self, hand: Hand, demand: Demand, schemas: Schemas) -> Demand:
        """Pass on to a side what is asked of the result."""
        columns = self.columns(schemas)
        wanted = [each for each in columns if each.field.name in demand.columns]
        names = frozenset(name for each in wanted if (name := each.origins[hand]) is not None)
        # Without a row that fails a condition, its match would come padded, and might then pass.
        own = {} if self.is_padded(hand) else {c.field.name: c.origins[hand] for c in columns}
        own |= {name: name for name in self.keys_of_one_type(schemas)}
        return replace(demand.traced(own.get), columns=names.union(self.keys[hand]))


def pair(hand: Hand, own: pa.Schema, other: pa.Schema) -> Schemas:
    """Put a side's schema and the other's in order."""
    return (own, other) if hand is Hand.LEFT else (other, own)
