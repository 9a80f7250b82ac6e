"""A dataset's source, steps and schema, worked out without running it."""

from etl.dataset import Dataset
from etl.display.card import Card, Grid, ends
from etl.errors import EtlError
from etl.source import Guess


def dataset_card(dataset: Dataset) -> Card:
    query = dataset._query
    first, *rest = query.outline()
    lines = [line or "..." for line in ends(rest, 20)]
    try:
        schema = query.schema()
        provisional = Guess.TYPES in query.guess
    except EtlError as error:
        return Card(f"Dataset: {first}", [*lines, f"It cannot run: {error}"])
    if schema is None:
        lines.append("The columns follow from a function, and are found when it runs.")
        return Card(f"Dataset: {first}", lines)
    rows = [(field.name, str(field.type) + " not null" * (not field.nullable)) for field in schema]
    kind = "type (provisional: from a sample)" if provisional else "type"
    return Card(f"Dataset: {first}", lines, grids=[Grid(["column", kind], ends(rows, 60))])
