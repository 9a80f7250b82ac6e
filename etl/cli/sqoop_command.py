"""A command that reads Sqoop's spellings, and answers for each flag that it does not take."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass, field
from typing import Any

import click

from etl.cli.advice import AdvisingCommand
from etl.cli.common import note
from etl.cli.sqoop_syntax import canonical

Flag = list[str]
"""One of Sqoop's flags, and its value if it takes one."""

_SHORT = {"-m": "--num-mappers", "-e": "--query"}
_REPEATED = ("-D", "--type")


@dataclass(frozen=True)
class ForeignFlags:
    """The flags of a Sqoop tool that are not followed, each with what is said of it."""

    noted: Mapping[str, str] = field(default_factory=dict)
    refused: Mapping[str, str] = field(default_factory=dict)
    takes_value: Mapping[str, bool] = field(default_factory=dict)

    @classmethod
    def of(cls, noted: Mapping[str, str], refused: Mapping[str, str]) -> "ForeignFlags":
        """Read two tables from a sentence to its flags. A name that ends in "=" takes a value."""

        def by_flag(table: Mapping[str, str]) -> dict[str, str]:
            pairs = ((name, text) for text, names in table.items() for name in names.split())
            return {f"--{name.rstrip('=')}": text for name, text in pairs}

        names = " ".join([*noted.values(), *refused.values()]).split()
        takes_value = {f"--{name.rstrip('=')}": name.endswith("=") for name in names}
        return cls(by_flag(noted), by_flag(refused), takes_value)

    def adding(self, other: "ForeignFlags", names: str) -> "ForeignFlags":
        """Answer for some more flags, as another tool does."""
        flags = [f"--{name}" for name in names.split()]
        tables = zip(astuple(self), astuple(other), strict=True)
        joined = (own | {f: theirs[f] for f in flags if f in theirs} for own, theirs in tables)
        return ForeignFlags(*joined)


class SqoopCommand(AdvisingCommand):
    """Sqoop hands what follows "--" to its connector, so only `after_dashes` may stand there."""

    def __init__(
        self, *args: Any, foreign: ForeignFlags, after_dashes: str = "", **settings: Any
    ) -> None:
        super().__init__(*args, **settings)
        self.foreign, self._after_dashes = foreign, after_dashes.split()

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, [word for each in self.followed(ctx, args) for word in each])

    def followed(self, ctx: click.Context, args: list[str]) -> list[Flag]:
        """Return the flags that have an effect. Note or refuse the others."""
        own = [p for p in self.get_params(ctx) if isinstance(p, click.Option)]
        takes_value = {**self.foreign.takes_value}
        takes_value |= {name: not p.is_flag for p in own for name in p.opts}
        flags, noted = list(map(self.spelled, canonical(args, takes_value))), self.foreign.noted
        for flag, *value in flags:
            if reason := self.foreign.refused.get(flag):
                raise click.UsageError(f"{flag} is not supported. {reason}", ctx)
            if takes_value.get(flag) and not value:
                raise click.UsageError(f"{flag} has no value. Is a shell variable not set?", ctx)
            if flag in noted:
                note(f"{flag} {noted[flag]}.")
        flags = [each for each in flags if each[0] not in noted]
        self._refuse_what_sqoop_ignores(flags)
        return [each for each in flags if each != ["--"]]

    def spelled(self, flag: Flag) -> Flag:
        """Return a flag as the command takes it, if it can be written in another way too."""
        return flag

    def _refuse_what_sqoop_ignores(self, flags: list[Flag]) -> None:
        first: dict[str, list[str]] = {}
        for flag, *value in flags:
            if "--" in first and flag not in self._after_dashes:
                raise click.UsageError(
                    f'Sqoop ignores {flag} after "--". Leave it out for the same result, or put it '
                    'before "--" to have it followed.'
                )
            if first.setdefault(_SHORT.get(flag, flag), value) != value and flag not in _REPEATED:
                raise click.UsageError(
                    f"{flag} has two different values, of which Sqoop takes the first. Give only "
                    "one."
                )
