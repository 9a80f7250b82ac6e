"""The lazy table that users hold."""

from etl.dataset.dataset import Dataset, GroupBy

__all__ = ["Dataset", "GroupBy"]
