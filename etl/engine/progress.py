"""A progress bar for people, and silence for pipes."""

import contextlib
import sys
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def progress(name: str, tasks: int) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with the row count of each finished task."""
    if not ("ipykernel" in sys.modules or sys.stderr.isatty()):
        yield lambda rows: None
        return
    from tqdm.auto import tqdm

    total = 0
    with tqdm(desc=name, total=tasks, unit="task", delay=1, leave=False) as bar:

        def advance(rows: int) -> None:
            nonlocal total
            total += rows
            bar.set_postfix_str(f"{total:,} rows", refresh=False)
            bar.update()

        yield advance
