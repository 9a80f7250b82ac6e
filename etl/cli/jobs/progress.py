"""Keep a saved incremental import from starting over when its state is not where it was.

Sqoop keeps the last value with the job, so its users may move the files away, or name a new folder
for each run. Here the state commits with the rows, and such a run would import every row again.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import etl
from etl.cli.common import note
from etl.cli.import_options import Flags
from etl.cli.jobs.arguments import words_of
from etl.cli.jobs.folder import Job, JobFolder
from etl.cli.sqoop_command import Flag
from etl.cli.table_import import folder_of
from etl.errors import EtlError
from etl.storage import manifest, resolve
from etl.storage.staging import explain_missing


@contextmanager
def going_on(
    folder: JobFolder, name: str, job: Job, flags: Flags, with_new_floor: list[Flag] | None
) -> Iterator[None]:
    """Check a run of `import` before it starts, and afterwards note where its state is.

    `with_new_floor` has the job's flags as they are to be saved, if the run has its own
    --last-value. Later runs must keep to that, or they would take the rows below it for late ones.
    """
    if not flags["incremental"] or flags["dry_run"]:
        yield
        return
    output = folder_of(flags, flags["table"] or "")
    if not (flags["delete_target_dir"] or _goes_on(job, output)):
        if with_new_floor is None:
            raise _state_is_gone(name, job, output)
        # If this run commits and then dies, the next must not go on from the old floor.
        folder.update(name, job, job := replace(job, output=""))
    yield
    arguments = job.arguments if with_new_floor is None else words_of(with_new_floor)
    try:
        done = replace(job, arguments=arguments, output=output, last_value=last_value(output))
        folder.update(name, job, done)
    except EtlError as error:
        note(f"the import is complete, but the job's file could not be updated. {error}")


def last_value(output: str) -> str | None:
    """Return the highest value of the check column that an output has taken."""
    runs = etl.history(output) if _has_state(output) else ()
    return next((str(run.last_value) for run in runs if run.last_value is not None), None)


def _goes_on(job: Job, output: str) -> bool:
    """Whether an output has every row that the job has imported. It may have been moved."""
    if job.output is None or (job.output and job.last_value is None):
        return True
    if job.output == output:
        store, path = resolve(output)  # The import itself finishes a commit that was cut off.
        return _has_state(output) or bool(explain_missing(store, path))
    return bool(job.output) and _has_state(output) and last_value(output) == job.last_value


def _has_state(output: str) -> bool:
    found = manifest.load(*resolve(output))
    return bool(found and found.bookmarks)


def _state_is_gone(name: str, job: Job, output: str) -> EtlError:
    return EtlError(
        f'The job "{name}" has imported up to {job.last_value}, but {output} does not hold the '
        "state of that run, so rows would be imported again. Nothing was written. Run it into the "
        f"folder of its last run, or add `-- --last-value '{job.last_value}'` to go on from there "
        "without the rows that commit late below it. To import every row again, add "
        "`-- --delete-target-dir`."
    )
