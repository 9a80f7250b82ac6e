"""The array views that a merge uses."""

from etl.values.arrays import to_arrow, to_flags, to_numpy, whole

__all__ = ["to_arrow", "to_flags", "to_numpy", "whole"]
