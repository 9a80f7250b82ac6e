"""The recent runs that changed an output, which its manifest keeps."""

from etl.result import Result
from etl.sinks.folder.staged import Staged
from etl.sinks.folder.target import Target
from etl.storage.manifest import Manifest


def with_run(record: Manifest, target: Target, staged: Staged, result: Result) -> Manifest:
    """Return the manifest that is about to be published. It keeps only the last job so far."""
    return record
