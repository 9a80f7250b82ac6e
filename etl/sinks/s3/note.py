"""The note of a commit that its job has not reported yet, on S3."""

from etl.result import Result
from etl.sinks.folder.commit_note import CommitNote
from etl.sinks.s3.run import Run
from etl.sinks.s3.target import S3Target
from etl.write_job import Checkpoints


class S3CommitNote(CommitNote):
    """It is put before the manifest, with its run's mark, and so is in view once that commits."""

    def __init__(self, target: S3Target, job: Checkpoints, run: Run) -> None:
        super().__init__(target, job)
        self._bucket, self._run = target.store, run
        self._saved: list[str] = []

    def save(self, result: Result) -> None:
        for name, content in self.as_file(result).items():
            self._saved = [path := f"{self._path}/{self._run.marked(name)}"]
            self._bucket.put(path, content)

    def remove(self) -> bool:
        paths = [*self._saved, *self._stored()]
        self._bucket.delete_objects(paths)
        return bool(paths)
