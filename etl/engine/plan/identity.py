"""Fingerprints of a query, by which `resume` tells whether it is still the same job."""

import dataclasses
import functools
import types
from collections.abc import Iterator
from typing import Any

from dask.tokenize import TokenizationError, tokenize

from etl.engine.plan.query import Query
from etl.ops.steps.chain import Step
from etl.ops.steps.functions import FunctionStep, UserStep
from etl.source import Source, digest


def of_sources(query: Query) -> dict[str, str]:
    """Digest what a query reads. Like the other digests here, these are equal in any process."""
    return {
        "sources": digest([source.identity() for source in query.sources]),
        "schema": digest([str(field) for source in query.sources for field in source.schema]),
        # The fields of a frozen dataclass are its options. Other attributes may be passing state.
        "fields": digest([attributes(s) for s in query.sources if _is_vague(s) and _is_frozen(s)]),
    }


def of_steps(query: Query) -> str:
    """Digest a query's steps, with the code of their functions and the values that those use."""
    return digest([[_step(step) for step in each.steps] for each in query.walk()])


def of_undeclared_state(source: Source[Any]) -> Any:
    """Describe a source by its attributes, if it has neither an identity nor frozen fields."""
    return attributes(source) if _is_vague(source) and not _is_frozen(source) else None


def _is_vague(source: Source[Any]) -> bool:
    """Whether a source has not said what tells it from others of its class."""
    return type(source).identity is Source.identity


def _is_frozen(source: Source[Any]) -> bool:
    return bool(getattr(getattr(source, "__dataclass_params__", None), "frozen", False))


def attributes(thing: object) -> dict[str, Any]:
    """Describe an object by its fields, or else by its public attributes."""
    if dataclasses.is_dataclass(thing):
        names = [field.name for field in dataclasses.fields(thing)]
    else:
        names = [name for name in vars(thing) if not name.startswith("_")]
    return {name: _attribute(getattr(thing, name)) for name in names}


def _attribute(value: Any) -> Any:
    if isinstance(value, types.FunctionType | functools.partial | set | frozenset):
        return _value(value, getattr(value, "__module__", None), set())
    try:
        return tokenize(value, ensure_deterministic=True)
    except TokenizationError:  # A lock or a connection, say, which is another one in each run.
        return type(value).__name__


def _step(step: Step) -> Any:
    if isinstance(step, UserStep):
        home = getattr(step.function, "__module__", None)
        return [step.method, str(step.schema), str(step.types), _value(step.function, home, set())]
    fingerprint = step.describe() if isinstance(step, FunctionStep) else step.fingerprint()
    return fingerprint if isinstance(fingerprint, str) else tokenize(fingerprint)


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
