"""Turns a query into Dask tasks and runs them. No other layer imports Dask."""
