"""The lazy table that users hold."""

from etl.dataset.dataset import Dataset
from etl.dataset.groupby import GroupBy

__all__ = ["Dataset", "GroupBy"]
