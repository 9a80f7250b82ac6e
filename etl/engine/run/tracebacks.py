"""Show the exception of a user's function with the user's frames, and none of ours or Dask's."""

import functools
import gc
import marshal
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FrameType, FunctionType, TracebackType
from typing import ParamSpec, TypeVar

from etl.errors import EtlError

P = ParamSpec("P")
T = TypeVar("T")

_CALLERS = ("etl.engine.", "etl.ops.", "etl.dataset.", "etl.sinks.state_keeper")
"""The modules that call users' functions, sources and sinks."""

_LIBRARIES = {"cloudpickle", "dask", "distributed", "duckdb", "llvmlite", "numba", "numpy"}
_LIBRARIES |= {"etl", "pandas", "psutil", "pyarrow", "sqlalchemy", "tqdm"}
"""All else that those modules call, besides the standard library."""

_PLACES = "_etl_places"
_NO_FILE = "<dynamic-code>"  # what cloudpickle makes of the file of a function that it sends whole


def with_users_frames(function: Callable[P, T]) -> Callable[P, T]:
    """Cut the traceback of a user's fault, and of our errors, whose messages say it all.

    That of a fault in our own code stays whole.
    """

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            if places := vars(error).pop(_PLACES, None):
                error.with_traceback(_rebuilt(places))
            else:
                _cut(error)
            raise  # Unlike `raise error`, this does not add the present frame.

    return call


def cut_on_worker(error: Exception) -> None:
    """Cut a traceback before the worker logs it, and note its frames for the client."""
    if _cut(error):
        vars(error)[_PLACES] = [
            (_module(each), marshal.dumps(each.tb_frame.f_code), each.tb_lineno or 0)
            for each in _entries(error.__traceback__)
        ]


def _cut(error: Exception) -> bool:
    if own := _users_part(error.__traceback__):
        error.with_traceback(own)
        return True
    if isinstance(error, EtlError):
        error.with_traceback(None)
    return False


def _rebuilt(places: list[tuple[str, bytes, int]]) -> TracebackType | None:
    """Make a traceback of a worker's frames, each in the file or cell that has its code here."""
    modules = {module for module, _, _ in places}
    functions = (each for each in gc.get_objects() if type(each) is FunctionType)
    own = (each.__code__ for each in functions if each.__globals__.get("__name__") in modules)
    # Code compares equal whatever its file.
    files = {c: c.co_filename for code in own for c in _nested(code) if c.co_filename != _NO_FILE}
    traceback = None
    for module, sent, line in reversed(places):
        code = marshal.loads(sent)
        file = files.get(code, _NO_FILE) if code.co_filename == _NO_FILE else code.co_filename
        traceback = TracebackType(traceback, _frame(module, file, code, line), -1, line)
    return traceback


def _frame(module: str, file: str, code: CodeType, line: int) -> FrameType:
    """Python makes a frame only by running code, so run a stand-in that ends on the same line."""
    text = "def stand_in():" + "\n" * max(line - code.co_firstlineno, 0) + " return frame()"
    stand_in = next(c for c in compile(text, file, "exec").co_consts if isinstance(c, CodeType))
    stand_in = stand_in.replace(
        co_name=code.co_name, co_qualname=code.co_qualname, co_firstlineno=code.co_firstlineno
    )
    frame: FrameType = FunctionType(stand_in, {"__name__": module, "frame": sys._getframe})()
    return frame


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _users_part(traceback: TracebackType | None) -> TracebackType | None:
    """Return the frames from our last call of a user's code on, if the fault arose within it."""
    found, caller = None, ""
    for entry in _entries(traceback):
        module = _module(entry)
        package = module.partition(".")[0]
        if package in sys.stdlib_module_names:  # such as contextlib, between us and the user
            continue
        if module.startswith("etl.engine."):  # A user's sink has asked us for the next batch.
            found = None
        elif caller.startswith(_CALLERS) and package not in _LIBRARIES:
            found = entry
        caller = module
    return found


def _entries(traceback: TracebackType | None) -> Iterator[TracebackType]:
    while traceback:
        yield traceback
        traceback = traceback.tb_next


def _module(entry: TracebackType) -> str:
    return str(entry.tb_frame.f_globals.get("__name__", ""))
