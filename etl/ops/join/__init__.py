"""Joins: what one means, how its keys compare, and how a task finds the rows that match."""
