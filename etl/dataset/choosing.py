"""The methods of a dataset that keep some rows because of others."""

from etl.dataset.recipe import Recipe


class Choosing(Recipe):
    """The methods of a dataset that keep some rows because of others."""
