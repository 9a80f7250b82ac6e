"""Turn whatever ends a command early into a message, an exit code and, with --json, an object."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from etl import log
from etl.cli.common import echo_json
from etl.cli.logs import describe, logging_for, traceback_of
from etl.cli.redaction import unquoted_usage_errors
from etl.cli.reporting import Reporting
from etl.engine.run.termination import TERMINATED, Terminated, sigterm_as_interrupt
from etl.errors import EtlError, UsageError, details_of
from etl.redaction import without_passwords

INTERRUPTED = 130


@contextmanager
def reported(reporting: Reporting) -> Iterator[None]:
    """Log a block as the command line asks, and report its failure."""
    with logging_for(reporting):
        try:
            with (
                sigterm_as_interrupt(lambda: _report(Terminated(), reporting)),
                unquoted_usage_errors(),
            ):
                yield
        except click.exceptions.Exit:
            raise
        except (Exception, KeyboardInterrupt) as error:
            code = _report(error, reporting)
            if not (reporting.json_log or _is_expected(error)):
                raise  # Python prints the traceback, and exits with 1.
            raise click.exceptions.Exit(code) from None


def _is_expected(error: BaseException) -> bool:
    return isinstance(error, EtlError | KeyboardInterrupt | click.Abort | click.ClickException)


def _report(error: BaseException, reporting: Reporting) -> int:
    """Tell of a failure on both streams, and return the exit code."""
    words = reporting.words
    code, kind, message = _explain(error, reporting)
    lines = [message, *getattr(error, "__notes__", ())]
    safe = "\n".join(log.cleaned(lines, words))
    facts: dict[str, Any] = {"kind": kind, "exit_code": code}
    if reporting.json_log:
        frames = {} if _is_expected(error) else {"traceback": traceback_of(error, words)}
        log.event("error", safe, level=logging.ERROR, **facts, **frames)
    elif isinstance(error, click.ClickException):
        error.show()
    elif isinstance(error, EtlError):
        click.echo("Error: " + without_passwords("\n".join(lines), words), err=True)
    elif _is_expected(error):
        click.echo(f"\n{safe}", err=True)
    if reporting.json_result:
        own = {"error": safe, **facts}
        echo_json(own | log.cleaned(details_of(error), words) | own)
    return code


def _explain(error: BaseException, reporting: Reporting) -> tuple[int, str, str]:
    """Return a failure's exit code, kind and message."""
    match error:
        case Terminated():
            return TERMINATED, "terminated", "Terminated."
        case KeyboardInterrupt() | click.Abort():
            return INTERRUPTED, "interrupted", "Interrupted."
        case click.UsageError():
            return 2, "usage", error.format_message()
        case click.ClickException():
            return error.exit_code, "failed", error.format_message()
        case UsageError():
            return 2, "usage", str(error)
        case EtlError():
            return 1, "failed", str(error)
    return 1, "unexpected", describe(error, reporting.words)
