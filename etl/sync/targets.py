"""The kinds of target, and which of them each table of a run goes to."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from etl.errors import UsageError
from etl.sync.databases import DATABASES
from etl.sync.folders import FOLDERS
from etl.sync.hive import HIVE
from etl.sync.iceberg import ICEBERG
from etl.sync.output import Kind, Note, Opened, Output, Share
from etl.sync.table_settings import TableSettings

KINDS = (HIVE, ICEBERG, DATABASES, FOLDERS)
"""A target is of the first kind that takes it."""


def kind_of(target: str) -> Kind:
    return next(each for each in KINDS if each.takes(target))


def check_target(target: str) -> str:
    """Raise `ValueError` unless some table could go there."""
    kind_of(target).check(target)
    return target


@contextmanager
def open_targets(whole: Share) -> Iterator[Opened]:
    """Give each table of a run its output."""
    for settings in whole.tables.values():
        _refuse_meaningless(settings, whole.defaults)
    outputs: dict[str, Output] = {}
    notes = []
    with ExitStack() as stack:
        for kind in KINDS:
            if tables := {t: s for t, s in whole.tables.items() if kind_of(s["target"]) is kind}:
                candidates = (whole.defaults, *tables.values())
                defaults = next(each for each in candidates if kind_of(each["target"]) is kind)
                share = replace(whole, tables=tables, defaults=defaults)
                own, note = stack.enter_context(kind.open(share))
                outputs |= own
                notes.append(note)
        yield outputs, _Notes(notes)


def _refuse_meaningless(settings: TableSettings, defaults: TableSettings) -> None:
    """A default that suits the default target is passed over by a table that goes elsewhere."""
    kind, usual = kind_of(settings["target"]), kind_of(defaults["target"])
    for name, value in settings.items():
        takers = [each for each in KINDS if name in each.own_keys]
        is_passed_over = not value or (settings.is_default(name) and usual in takers)
        if takers and kind not in takers and not is_passed_over:
            with settings.blaming(name):
                raise UsageError(
                    f"{name} has no meaning where the target is {kind.noun}. It goes with "
                    f"{' or '.join(each.noun for each in takers)}."
                )
    if (mode := settings.get("mode")) in kind.lacks_modes:
        with settings.blaming("mode"):
            raise UsageError(f'mode = "{mode}" has no meaning where the target is {kind.noun}.')


@dataclass(frozen=True)
class _Notes:
    """Each kind of target keeps a note of its own."""

    notes: Sequence[Note]

    def load(self) -> set[str]:
        return {table for each in self.notes for table in each.load()}

    def save(self, tables: Collection[str]) -> None:
        for each in self.notes:
            each.save(tables)

    def remove(self) -> None:
        for each in self.notes:
            each.remove()
