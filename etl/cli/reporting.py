"""The flags that say how any command reports: --verbose, --log-format and --json."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import click

from etl.cli.common import choice
from etl.cli.sqoop_command import SqoopCommand

log_options = [
    click.Option(["-v", "--verbose"], is_flag=True, help="Log the job's course."),
    click.Option(["-vv", "--debug"], is_flag=True, help="Log each task too."),
    choice("--log-format", ["text", "json"], "With json, log one object a line (text)."),
]
for _option in log_options:
    _option.expose_value = False
_VERBOSITY = {"-v": 1, "--verbose": 1, "-vv": 2, "--debug": 2}


@dataclass(frozen=True)
class Reporting:
    """What a command line asks for. `verbosity` counts each -v."""

    words: tuple[str, ...]
    verbosity: int
    json_log: bool
    json_result: bool

    def joined(self, other: "Reporting") -> "Reporting":
        """Return what either of two command lines asks for."""
        return Reporting(
            self.words + other.words,
            max(self.verbosity, other.verbosity),
            self.json_log or other.json_log,
            self.json_result or other.json_result,
        )


def reporting_of(words: Sequence[str], group: click.Group) -> Reporting:
    """Read the flags ahead of click, as they hold even for a command line that it refuses."""
    command: click.Command = group
    flags: list[tuple[str, str]] = []
    rest = list(reversed(words))
    while rest:
        word, sqoop = rest.pop(), isinstance(command, SqoopCommand)
        if word == "--" and command is not group and not sqoop:
            break
        if command is group and word in group.commands:
            command = group.commands[word]
        flag, equals, value = word.partition("=")
        if sqoop:  # It takes one dash or two, and no flag as the value of another.
            flag = re.sub(r"^--(?=v+$)", "-", re.sub(r"^-+", "--", flag))
        takes_value = flag == "--log-format" or (not sqoop and _takes_value(command, flag))
        if takes_value and rest and not equals:
            value = rest.pop()
        flags.append((flag, value))
    names = [flag for flag, _ in flags]
    return Reporting(
        tuple(words),
        verbosity=sum(_VERBOSITY.get(name, 0) for name in names),
        json_log=dict(flags).get("--log-format") == "json",
        json_result="--json" in names,
    )


def _takes_value(command: click.Command, flag: str) -> bool:
    options = (each for each in command.params if isinstance(each, click.Option))
    return any(flag in each.opts and not each.is_flag for each in options)
