"""Grouping and aggregation of Arrow tables. Nothing here knows where the work runs."""

from etl.aggregate.aggregation import Aggregation
from etl.aggregate.grouping import Grouping
from etl.aggregate.groups import Groups
from etl.aggregate.keys import group_starts
from etl.aggregate.run import Run

__all__ = ["Aggregation", "Grouping", "Groups", "Run", "group_starts"]
