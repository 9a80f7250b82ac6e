"""The methods of a dataset that put its rows in order."""

from etl.dataset.recipe import Recipe


class Ordering(Recipe):
    """The methods of a dataset that put its rows in order."""
