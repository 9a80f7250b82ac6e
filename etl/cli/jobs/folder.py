"""The folder of saved jobs, which has one versioned file for each."""

import json
import os
import posixpath
from dataclasses import asdict, dataclass
from urllib.parse import quote, unquote

from etl.databases.registry import DATABASE_URL
from etl.errors import EtlError, UsageError, unknown
from etl.storage import resolve_writable
from etl.storage.base import PathExistsError, WritableStore, temporary_path

VERSION = 1
_ENDING = ".json"
_LONGEST_FILE_NAME = 255


@dataclass(frozen=True)
class Job:
    """A command line without secrets.

    Attributes
    ----------
    directory
        Where it was created, and so where its relative paths start.
    output, last_value
        For an incremental import that has run: the folder that holds its state, and how far it
        got. They serve only to notice that the state is gone. An empty `output` means that it is.
    """

    command: str
    arguments: list[str]
    directory: str
    output: str | None = None
    last_value: str | None = None


@dataclass(frozen=True)
class JobFolder:
    """A folder on the local disk or HDFS, which need not exist yet. `is_own` keeps others out."""

    store: WritableStore
    path: str
    is_own: bool = False

    @classmethod
    def of(cls, url: str | None) -> "JobFolder":
        """Find the folder that --meta-connect names, or else the user's own."""
        if url is None and not (url := os.environ.get("ETL_JOBS_DIR")):
            data = os.environ.get("XDG_DATA_HOME") or "~/.local/share"
            return cls(*resolve_writable(f"{data}/dask-etl/jobs"), is_own=True)
        if DATABASE_URL.match(url):
            raise UsageError(
                "Jobs are kept in a folder, and Sqoop's metastore cannot be read. Give "
                "--meta-connect a path or an hdfs:// URL, or leave it out. Then create the "
                "jobs again."
            )
        return cls(*resolve_writable(url))

    def names(self) -> list[str]:
        files = self.store.listdir(self.path) if self.store.stat(self.path) else []
        stems = (each.name.removesuffix(_ENDING) for each in files if each.name.endswith(_ENDING))
        return sorted(unquote(stem) for stem in stems if not stem.startswith("."))

    def load(self, name: str) -> Job:
        path = self._existing(name)
        with self.store.open(path) as stream:
            content = stream.read()
        try:
            record = json.loads(content)
            if (version := record["version"]) > VERSION:
                raise EtlError(
                    f"{self.store.url(path)} is a version {version} job, and this release reads up "
                    f"to version {VERSION}. Upgrade dask-etl."
                )
            job = Job(**{key: value for key, value in record.items() if key != "version"})
            words = [job.command, job.directory, *job.arguments]
            if isinstance(job.arguments, list) and all(isinstance(word, str) for word in words):
                return job
        except (ValueError, KeyError, TypeError):
            pass
        raise EtlError(f"{self.store.url(path)} is damaged. Delete the job, and create it again.")

    def create(self, name: str, job: Job) -> None:
        """Save a job, unless the name is taken."""
        path = self._file(name)
        if self.store.stat(self.path) is None:
            self._make(self.path)
            if self.is_own:  # A query may hold a salt.
                os.chmod(self.path, 0o700)
        written = self._write(job)
        try:
            self.store.rename(written, path)
        except PathExistsError:
            raise EtlError(
                f'The job "{name}" exists already. Choose another name, or --delete it first.'
            ) from None
        finally:
            self.store.delete(written)

    def update(self, name: str, old: Job, new: Job) -> None:
        """Replace a job, unless someone has deleted or changed it since it was loaded."""
        if new != old and self.store.stat(self._file(name)) and self.load(name) == old:
            self.store.replace(self._write(new), self._file(name))

    def delete(self, name: str) -> None:
        self.store.delete(self._existing(name))

    def _file(self, name: str) -> str:
        if not (name.strip() and name.isprintable()):
            raise UsageError("A job's name cannot be empty, or hold a control character.")
        file = quote(name, safe="").replace(".", "%2E") + _ENDING
        if len(file) > _LONGEST_FILE_NAME:
            raise UsageError("The job's name is too long for a file. Choose a shorter one.")
        return posixpath.join(self.path, file)

    def _existing(self, name: str) -> str:
        if self.store.stat(path := self._file(name)) is None:
            where = f"Jobs are kept in {self.store.url(self.path)}."
            raise EtlError(f"{unknown('job', name, self.names())} {where}")
        return path

    def _make(self, folder: str) -> None:
        if self.store.stat(parent := posixpath.dirname(folder)) is None:
            self._make(parent)
        self.store.mkdir(folder)

    def _write(self, job: Job) -> str:
        """Write a hidden file, which a rename then makes the job's."""
        with self.store.create(path := temporary_path(self.path)) as stream:
            stream.write(json.dumps({"version": VERSION, **asdict(job)}, indent=2).encode())
        return path
