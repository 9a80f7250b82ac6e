"""Grouping and aggregation of Arrow tables. Nothing here knows where the work runs."""

from etl.ops.aggregate.aggregation import Aggregation
from etl.ops.aggregate.grouping import Grouping
from etl.ops.aggregate.groups import Groups
from etl.ops.aggregate.keys import group_starts

__all__ = ["Aggregation", "Grouping", "Groups", "group_starts"]
