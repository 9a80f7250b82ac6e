"""A saved command's arguments, and what those after `--exec NAME --` change in them."""

from collections.abc import Iterable, Sequence

import click

from etl.cli.import_options import EXCLUSIVE, qualify
from etl.cli.sqoop_command import Flag, SqoopCommand

_RIVALS = [*EXCLUSIVE, ("last_value", "delete_target_dir")]


def flags_in(command: SqoopCommand, words: Sequence[str], ctx: click.Context) -> list[Flag]:
    """List the flags that have an effect, with each path as the full URL that it means now.

    A scheduler's process often has another folder, user or Hadoop configuration than a shell.
    """
    options = _options(command)
    flags = command.followed(ctx, list(words))
    return [
        [flag, qualify(value[0])]
        if flag in options and options[flag].metavar == "PATH" and "://" not in value[0]
        else [flag, *value]
        for flag, *value in flags
    ]


def words_of(flags: Iterable[Flag]) -> list[str]:
    """Undo `flags_in`. A value that looks like a flag is joined to its own."""
    joined = (["=".join(each)] if each[-1].startswith("-") else each for each in flags)
    return [word for each in joined for word in each]


def overridden(command: SqoopCommand, saved: list[Flag], overrides: list[Flag]) -> list[Flag]:
    """Have each override replace the saved flag of its name, and any that it cannot go with."""
    options = _options(command)

    def subject(flag: Flag) -> tuple[str | None, str]:
        option = options[flag[0]]
        # -D and --type are given once for each property or column.
        return option.name, flag[1].partition("=")[0] if option.multiple else ""

    replaced = set(map(subject, overrides))
    given = {name for name, _ in replaced}
    replaced |= {(rival, "") for names in _RIVALS if given.intersection(names) for rival in names}
    if ["--hive-overwrite"] in overrides and ["--hive-overwrite"] not in saved:
        replaced.add(("last_value", ""))  # The rows below it would be gone.
    return [each for each in saved if subject(each) not in replaced] + overrides


def _options(command: click.Command) -> dict[str, click.Parameter]:
    return {flag: option for option in command.params for flag in option.opts}
