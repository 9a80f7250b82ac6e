"""Incremental reads: take only the rows that an output does not hold yet."""
