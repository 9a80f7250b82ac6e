"""What a benchmark is made of."""

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace

OURS = "etl"

# A case's inputs, with `scale`, `scheduler`, `out` (a folder to make) and `scratch` (an empty one).
Job = SimpleNamespace


@dataclass(frozen=True)
class Contender:
    """One way to do a job. `run` is all that its process does, so it imports what it uses.

    `package` is what must be installed, and whose version is reported. A contender that is not
    `checked` keeps no output. A `slow` one takes minutes, and runs in one round only. One with
    `requirements` runs in an environment of its own, which has only those.
    """

    name: str
    run: Callable[[Job], object]
    package: str = "dask-etl"
    checked: bool = True
    slow: bool = False
    requirements: tuple[str, ...] = ()


@dataclass(frozen=True)
class Target:
    """Our `measure` should be at most `ratio` times that of the best of `peers`."""

    ratio: float
    peers: tuple[str, ...]
    measure: str = "seconds"


@dataclass(frozen=True)
class Case:
    """A job, and the ways to do it.

    `prepare(scale)` makes the inputs. A run is right if `found(job)`, a summary of its output,
    equals `expected(job)`, the same summary worked out without this package. `clear(job)`
    removes an output that is not a folder.
    """

    name: str
    title: str
    prepare: Callable[[float], dict[str, object]]
    expected: Callable[[Job], object]
    found: Callable[[Job], object]
    contenders: tuple[Contender, ...]
    targets: tuple[Target, ...] = ()
    servers: tuple[str, ...] = ()
    clear: Callable[[Job], object] | None = None
