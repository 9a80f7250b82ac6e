"""Steps whose output columns are known without reading a row, and what they ask of their input."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import pyarrow as pa
import pyarrow.compute as pc

from etl.errors import MissingColumnError
from etl.spreading import spread
from etl.values.expression_tree import with_columns_renamed


@dataclass(frozen=True, eq=False)
class Demand:
    """What the rest of a query needs of some rows. It is a hint: more may come.

    Attributes
    ----------
    unseen
        Whether a column that the schema does not show yet is wanted too.
    conditions
        A row for which one of these is not true may be left out. Their columns are wanted.
    """

    columns: frozenset[str]
    unseen: bool = False
    conditions: tuple[pc.Expression, ...] = ()

    @classmethod
    def whole(cls, schema: pa.Schema) -> Self:
        return cls(frozenset(schema.names), unseen=True)

    def plus(self, names: Iterable[str]) -> Self:
        return replace(self, columns=self.columns.union(names))

    def of_all_rows(self) -> Self:
        return replace(self, conditions=())

    def traced(self, origin: Callable[[str], str | None]) -> Self:
        """Keep what concerns the columns that have an `origin`, under their names there."""
        conditions = (with_columns_renamed(each, origin) for each in self.conditions)
        return replace(
            self,
            columns=frozenset(name for name in map(origin, self.columns) if name is not None),
            conditions=tuple(each for each in conditions if each is not None),
        )


class Traceable(ABC):
    """Something on a row's way to the output, through which its columns can be followed."""

    drops: ClassVar[bool] = False
    """Whether a row may not come out."""

    repeats: ClassVar[bool] = False
    """Whether a row may come out as several."""

    @abstractmethod
    def describe(self) -> str:
        """Say in one line what is done."""

    def origin(self, name: str) -> str | None:
        """Name the input column of which an output column is a copy, if it is one."""
        return name

    def inputs_of(self, name: str, schema: pa.Schema) -> set[str] | None:
        """Name the input columns that decide an output column. None says that more does."""
        origin = self.origin(name)
        return None if origin is None else {origin}


class TypedStep(Traceable):
    """A step that is not a user's function. Applied to no rows, it tells its schema."""

    computes: ClassVar[bool] = False
    """Whether a batch is worth handing to another core."""

    @abstractmethod
    def apply(self, table: pa.Table) -> pa.Table:
        """Return what one batch becomes."""

    @abstractmethod
    def pushed_down(self, demand: Demand, schema: pa.Schema) -> tuple["TypedStep", Demand]:
        """Return a step that meets a demand, and its own demand on rows of `schema`."""

    def run(self, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
        """Turn a task's batches into at least one."""
        if self.computes:
            return spread(lambda table: [self.apply_if_known(table)], tables)
        return map(self.apply_if_known, tables)

    def apply_if_known(self, table: pa.Table) -> pa.Table:
        """An empty file, or a function that gave no rows, shows no columns. That is no mistake."""
        try:
            return self.apply(table)
        except MissingColumnError:
            if table.num_rows or table.num_columns:
                raise
            return table

    def fingerprint(self) -> Any:
        """Return what tells the step from others, as text or as values for Dask to tokenize."""
        return self.describe()


class BroadcastStep(ABC):
    """A step that a node adds to tasks, each of which is sent a value from an earlier stage."""

    @abstractmethod
    def given(self, value: Any) -> Self:
        """Return the step with its value."""

    @abstractmethod
    def run(self, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
        """Turn a task's batches into at least one."""
