"""The methods of a dataset that stop bad data."""

import operator
from collections.abc import Sequence
from typing import Any, Self, SupportsIndex

import pyarrow.compute as pc

from etl.dataset.recipe import Recipe
from etl.dataset.transforms import column_names
from etl.engine.plan.checked import checked
from etl.errors import UsageError
from etl.ops.steps.expressions import Computed, as_expression
from etl.ops.steps.rules import Rules


class Checks(Recipe):
    """The methods of a dataset that stop bad data."""

    def check(
        self,
        *,
        not_null: str | Sequence[str] | None = None,
        unique: str | Sequence[str] | None = None,
        holds: str | pc.Expression | Sequence[str | pc.Expression] | None = None,
        min_rows: int | None = None,
        max_rejected: int | None = None,
    ) -> Self:
        """Pass the rows on, and fail with `CheckError` before any commit if they breach a rule.

        Of an incremental read, a check sees each run's new rows.

        Parameters
        ----------
        not_null
            Columns in which no value is NULL.
        unique
            The columns of one key, which no two rows share. As in SQL, a key with a NULL in it
            equals no other.
        holds
            Conditions, in SQL or as Arrow expressions. As in SQL's CHECK, only false is a breach,
            and NULL is not.
        min_rows
            The fewest rows that there may be at this point.
        max_rejected
            The most records that the readers before this point may skip, with `on_error="skip"`.

        Examples
        --------
        >>> sales = etl.read_csv("sales.csv")
        >>> sales.check(not_null="qty", unique=["region", "item"], min_rows=1).count()
        3
        >>> sales.check(unique="region").write_parquet("out")
        Traceback (most recent call last):
        etl.errors.CheckError: The check unique="region" failed. More than one row has:
          region=north
        """
        if all(each is None for each in (not_null, unique, holds, min_rows, max_rejected)):
            raise UsageError('check needs a rule, as in check(not_null="id", min_rows=1).')
        rules = Rules(
            not_null=column_names(_listed(not_null), "not_null="),
            unique=_key(unique),
            holds=tuple(map(_condition, _listed(holds))),
            min_rows=_count(min_rows, "min_rows"),
            max_rejected=_count(max_rejected, "max_rejected"),
        )
        return type(self)(checked(self._query, rules))


def _listed(given: Any) -> list[Any]:
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]


def _key(given: Any) -> tuple[str, ...]:
    names = _listed(given)
    if given is not None and not (names and all(isinstance(name, str) for name in names)):
        raise UsageError(
            'unique= takes the columns of one key, as in unique=["day", "region"]. '
            "For a second key, call check again."
        )
    return column_names(names, "unique=")


def _condition(given: Any) -> Computed:
    if not isinstance(given, str | pc.Expression):
        raise UsageError(
            'holds= takes SQL such as "qty > 0", an Arrow expression, or a list of them, not '
            f"{type(given).__name__}."
        )
    return as_expression(given)


def _count(given: Any, name: str) -> int | None:
    if given is None:
        return None
    if isinstance(given, bool) or not isinstance(given, SupportsIndex) or operator.index(given) < 0:
        raise UsageError(f"{name}= takes a whole number from 0, not {given!r}.")
    return operator.index(given)
