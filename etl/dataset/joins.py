"""The methods of a dataset that match its rows with those of another."""

from etl.dataset.recipe import Recipe


class Joins(Recipe):
    """The methods of a dataset that match its rows with those of another."""
