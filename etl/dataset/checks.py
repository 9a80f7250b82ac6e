"""The methods of a dataset that stop bad data."""

from etl.dataset.recipe import Recipe


class Checks(Recipe):
    """The methods of a dataset that stop bad data."""
