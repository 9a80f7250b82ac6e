"""Fingerprints of a query, by which `resume` tells whether it is still the same job."""

import functools
import hashlib
import json
import types
from collections.abc import Iterator
from typing import Any

from dask.tokenize import tokenize

from etl.engine.query import Query
from etl.steps.chain import Step
from etl.steps.expressions import Filter, WithColumns
from etl.steps.functions import UserStep


def identity(query: Query) -> dict[str, str]:
    """Digest each aspect of a map-only query. They are equal in any process."""
    return {
        "sources": _digest([source.identity() for source in query.sources]),
        "schema": _digest([str(field) for source in query.sources for field in source.schema]),
        "steps": _digest([[_step(step) for step in each.steps] for each in query.walk()]),
    }


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def _step(step: Step) -> Any:
    if isinstance(step, UserStep):
        home = getattr(step.function, "__module__", None)
        return [step.method, str(step.schema), str(step.types), _value(step.function, home, set())]
    # An expression's text shortens long lists of values, so its bytes count.
    if isinstance(step, Filter):
        return tokenize(step.predicate)
    return tokenize(step.columns) if isinstance(step, WithColumns) else step.describe()


def _value(value: Any, home: str | None, seen: set[int]) -> Any:
    """Describe a function by its code and the values that it uses.

    Its pickle would not do: that holds only the name of an importable function, and for a
    notebook's, a file name that changes with the kernel.
    """

    def nested(each: Any) -> Any:
        return _value(each, home, seen)

    if isinstance(value, types.FunctionType):
        if id(value) in seen or (seen and value.__module__ != home):
            return value.__qualname__
        seen.add(id(value))
        names = sorted(set(_names(value.__code__)) & set(value.__globals__))
        cells = [cell.cell_contents for cell in value.__closure__ or () if cell != types.CellType()]
        used = [value.__defaults__, value.__kwdefaults__, *(value.__globals__[n] for n in names)]
        return [nested(each) for each in (value.__code__, *cells, *used)]
    if isinstance(value, types.CodeType):
        return [value.co_code.hex(), value.co_names, [nested(each) for each in value.co_consts]]
    if isinstance(value, functools.partial):
        function = _value(value.func, getattr(value.func, "__module__", None), seen)
        return [function, tokenize(value.args, value.keywords)]
    if isinstance(value, types.ModuleType | type):
        return value.__name__
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    return repr(value) if isinstance(value, str | bytes | int | float | None) else tokenize(value)


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)
