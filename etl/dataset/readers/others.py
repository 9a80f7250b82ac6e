"""Datasets from users' own sources, from Dask, and from other datasets."""

from collections.abc import Iterable
from typing import Any

from etl.dataset import Dataset
from etl.engine.plan.concat import Concat
from etl.engine.plan.frame import Frame
from etl.engine.plan.query import Query
from etl.errors import UsageError
from etl.source import Source


def read(source: Source[Any]) -> Dataset:
    """Make a dataset of your own `Source`.

    Examples
    --------
    >>> class Answer(etl.Source):
    ...     schema = pa.schema({"n": pa.int64()})
    ...
    ...     def plan(self):
    ...         return [42]
    ...
    ...     def read(self, split):
    ...         yield pa.table({"n": [split]})
    >>> etl.read(Answer()).to_arrow().to_pylist()
    [{'n': 42}]
    """
    if not isinstance(source, Source):
        raise UsageError(
            f"read takes an instance of a subclass of etl.Source, not {type(source).__name__}. "
            "For files and tables there are read_text, read_csv, read_sql and others."
        )
    return Dataset(source)


def from_dask(frame: Any) -> Dataset:
    """Make a dataset of a Dask DataFrame, a task for each partition. A named index is kept.

    Examples
    --------
    >>> sales = etl.read_csv("sales.csv").to_dask()
    >>> etl.from_dask(sales.assign(total=sales.qty.cumsum())).head(3)["total"].to_pylist()
    [2, 3, 6]
    """
    return Dataset(Query(Frame(frame)))


def concat(datasets: Iterable[Dataset]) -> Dataset:
    """Put datasets one after another. Columns match by name, and types widen without loss.

    Examples
    --------
    >>> orders = etl.read_sql("sqlite:///shop.db", "orders", columns=["region", "qty"])
    >>> etl.concat([orders, etl.read_csv("sales.csv").select("qty", "region")]).count()
    103
    """
    given = [] if isinstance(datasets, Dataset) else list(datasets)
    if not given or not all(isinstance(each, Dataset) for each in given):
        raise UsageError("concat takes a list of one or more datasets.")
    return Dataset(Query(Concat(inputs=tuple(each._query for each in given))))
