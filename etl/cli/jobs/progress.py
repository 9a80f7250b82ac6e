"""Keep a saved incremental import from starting over when its state is not where it was.

Sqoop keeps the last value with the job, so its users may move the files away, or name a new folder
for each run. Here the state commits with the rows, and such a run would import every row again.
"""

from dataclasses import replace
from typing import TypeGuard

import click

import etl
from etl.cli.common import note
from etl.cli.hive.flags import metastore
from etl.cli.import_options import Flags, names_hive_table
from etl.cli.imports import name_in_parts
from etl.cli.jobs.arguments import flags_in, overridden, words_of
from etl.cli.jobs.folder import Job, JobFolder
from etl.cli.sqoop_command import Flag, SqoopCommand
from etl.cli.table_import import folder_of
from etl.errors import EtlError
from etl.storage import manifest, resolve
from etl.storage.staging import explain_missing

_HIVE = "hive:"


def go_on(
    folder: JobFolder,
    name: str,
    job: Job,
    context: click.Context,
    with_new_floor: list[Flag] | None,
) -> None:
    """Run `import`. Check an incremental one first, and afterwards note where its state is.

    `with_new_floor` has the job's flags as they are to be saved, if the run has its own
    --last-value. Later runs must keep to that, or they would take the rows below it for late ones.
    """
    flags, command = Flags(context.params), context.command
    if not flags["incremental"] or flags["dry_run"]:
        command.invoke(context)
        return
    to_hive = names_hive_table(flags)
    output = _hive_table(flags) if to_hive else folder_of(flags, flags["table"] or "")
    replaces = flags["hive_overwrite" if to_hive else "delete_target_dir"]
    if not (replaces or _goes_on(job, output, flags)):
        if with_new_floor is None:
            raise _state_is_gone(name, job, output)
        # If this run commits and then dies, the next must not go on from the old floor.
        folder.update(name, job, job := replace(job, output=""))
    reached = command.invoke(context).get("last_value")
    arguments = job.arguments if with_new_floor is None else words_of(with_new_floor)
    # Such a job keeps only its newest rows in Hive, so its floor has to move, as in Sqoop.
    if "--hive-overwrite" in arguments and reached is not None:
        assert isinstance(command, SqoopCommand)
        saved = flags_in(command, arguments, context)
        arguments = words_of(overridden(command, saved, [["--last-value", reached]]))
    try:
        reached = (reached or job.last_value) if to_hive else last_value(output)
        folder.update(
            name, job, replace(job, arguments=arguments, output=output, last_value=reached)
        )
    except EtlError as error:
        note(f"the import is complete, but the job's file could not be updated. {error}")


def is_folder(output: str | None) -> TypeGuard[str]:
    return bool(output and not output.startswith(_HIVE))


def last_value(output: str) -> str | None:
    """Return the highest value of the check column that an output has taken."""
    runs = etl.history(output) if _has_state(output) else ()
    return next((str(run.last_value) for run in runs if run.last_value is not None), None)


def _hive_table(flags: Flags) -> str:
    from etl.cli.hive.load import name_of

    return _HIVE + name_of(flags, name_in_parts(flags["table"]))


def _goes_on(job: Job, output: str, flags: Flags) -> bool:
    """Whether an output has every row that the job has imported. It may have been moved."""
    if job.output is None or (job.output and job.last_value is None):
        return True
    if not is_folder(output):
        from etl.sinks.hive.target import HiveTarget

        table = HiveTarget.of(output.removeprefix(_HIVE), {"metastore": metastore(flags)})
        found = table.find_base() if job.output == output else None
        return bool(found and found.bookmarks)
    if job.output == output:
        store, path = resolve(output)  # The import itself finishes a commit that was cut off.
        return _has_state(output) or bool(explain_missing(store, path))
    return bool(job.output) and _has_state(output) and last_value(output) == job.last_value


def _has_state(output: str) -> bool:
    found = manifest.load(*resolve(output))
    return bool(found and found.bookmarks)


def _state_is_gone(name: str, job: Job, output: str) -> EtlError:
    kind, afresh = (
        ("folder", "--delete-target-dir") if is_folder(output) else ("table", "--hive-overwrite")
    )
    return EtlError(
        f'The job "{name}" has imported up to {job.last_value}, but {output} does not hold the '
        "state of that run, so rows would be imported again. Nothing was written. Run it into the "
        f"{kind} of its last run, or add `-- --last-value '{job.last_value}'` to go on from there "
        "without the rows that commit late below it. To import every row again, add "
        f"`-- {afresh}`."
    )
