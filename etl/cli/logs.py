"""A command's log on standard error, as lines of text or of JSON."""

import io
import json
import logging
import os
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, suppress
from datetime import UTC, datetime
from typing import Any, TextIO

from etl import log
from etl.cli.redaction import without_secrets
from etl.cli.reporting import Reporting
from etl.redaction import without_excerpts, without_passwords, without_statements


@contextmanager
def logging_for(reporting: Reporting) -> Iterator[None]:
    """Write the log that a command line asks for, while a block runs."""
    if not (reporting.verbosity or reporting.json_log) or sys.stderr is None:
        yield
        return
    with ExitStack() as stack:
        stream = stack.enter_context(_own_stderr())
        handler: logging.Handler
        if reporting.json_log:
            handler = _JsonHandler(reporting.words, stream, stack.enter_context(_diverted_stderr()))
            stack.callback(handler.pass_on_strays)
        else:
            handler = _TextHandler(reporting.words, stream)
        # On the root, it also keeps `distributed` from adding a handler of its own.
        logging.root.addHandler(handler)
        stack.callback(logging.root.removeHandler, handler)
        stack.callback(log.logger.setLevel, log.logger.level)
        log.logger.setLevel(logging.DEBUG if reporting.verbosity > 1 else logging.INFO)
        logging.captureWarnings(True)
        stack.callback(logging.captureWarnings, False)
        yield


class _TextHandler(logging.Handler):
    def __init__(self, words: Sequence[str], stream: TextIO) -> None:
        super().__init__()
        self._words, self._stream = words, stream

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # A job must not fail because its log's disk is full.
            self._stream.write(f"{self.format(record)}\n")
            self._stream.flush()

    def format(self, record: logging.LogRecord) -> str:
        entry = self._entry(record)
        over_the_bar = "\r\x1b[K" if self._stream.isatty() else ""
        line = "{time} {level} {logger}: {message}".format_map(entry)
        lines = [*line.splitlines(), *entry.get("traceback", "").splitlines()]
        return over_the_bar + "\n    ".join(lines)

    def _entry(self, record: logging.LogRecord) -> dict[str, Any]:
        try:
            message = without_passwords(record.getMessage(), self._words)
        except (TypeError, ValueError):  # Another library's arguments may not fit its format.
            message = str(record.msg)
        if record.name.partition(".")[0] != log.logger.name:
            message = without_secrets(without_statements(message), self._words)
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        entry = {"time": time, "level": record.levelname, "logger": record.name, "message": message}
        if hasattr(record, "event"):
            entry["event"] = record.event
        if record.exc_info and record.exc_info[1]:
            entry["traceback"] = traceback_of(record.exc_info[1], self._words)
        facts: dict[str, Any] = log.cleaned(getattr(record, "facts", {}), self._words)
        return entry | facts | entry


class _JsonHandler(_TextHandler):
    def __init__(self, words: Sequence[str], stream: TextIO, strays: Callable[[], str]) -> None:
        super().__init__(words, stream)
        self._strays = strays

    def emit(self, record: logging.LogRecord) -> None:
        self.pass_on_strays()
        super().emit(record)

    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(self._entry(record), default=str)

    def pass_on_strays(self) -> None:
        """Make a record of what was written to standard error since the last one."""
        if text := self._strays().strip():
            super().emit(logging.LogRecord("stderr", logging.INFO, "", 0, text, (), None))


@contextmanager
def _own_stderr() -> Iterator[TextIO]:
    """Yield a stream to standard error whose unwritten rest cannot change the exit code."""
    if sys.stderr is not sys.__stderr__:
        yield sys.stderr
        return
    with open(os.dup(2), "wb", buffering=0) as raw:
        yield io.TextIOWrapper(raw, errors="backslashreplace", write_through=True)


@contextmanager
def _diverted_stderr() -> Iterator[Callable[[], str]]:
    """Yield a function that takes what others have written to standard error since its last call.

    The JVM and the HDFS client write to the descriptor itself. They get a file in its place,
    because a pipe would block one that holds the GIL. The progress bar then sees no terminal.
    """
    with ExitStack() as stack:
        position = 0
        spool = stack.enter_context(tempfile.TemporaryFile("a+", 1, "utf-8", errors="replace"))
        if sys.stderr is sys.__stderr__:
            stack.callback(os.close, saved := os.dup(2))
            stack.callback(os.dup2, saved, 2)
            os.dup2(spool.fileno(), 2)
        stack.enter_context(redirect_stderr(spool))

        def take() -> str:
            nonlocal position
            size = os.fstat(spool.fileno()).st_size
            data, position = os.pread(spool.fileno(), size - position, position), size
            return data.decode(errors="replace")

        yield take


def describe(error: BaseException, words: Sequence[str]) -> str:
    """Name an exception that is not ours, with as much of its message as is safe to keep."""
    message = without_secrets(without_excerpts(str(error)), words)
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def traceback_of(error: BaseException, words: Sequence[str]) -> str:
    """Return an exception's frames, without the messages of its causes."""
    return "".join([*traceback.format_tb(error.__traceback__), describe(error, words)])
