"""Hadoop itself, asked what it would do. One JVM answers every question."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.services import java
from tests.services.daemon import ServiceError

SETTING_NAMES = {
    "min_split_size": "mapreduce.input.fileinputformat.split.minsize",
    "max_split_size": "mapreduce.input.fileinputformat.split.maxsize",
    "recursive": "mapreduce.input.fileinputformat.input.dir.recursive",
    "delimiter": "textinputformat.record.delimiter",
    "reducers": "mapreduce.job.reduces",
}


class Split(NamedTuple):
    path: str
    start: int
    length: int
    hosts: tuple[str, ...]


class WordCount(NamedTuple):
    parts: dict[str, bytes]
    counters: dict[str, int]

    @property
    def output(self) -> bytes:
        return b"".join(self.parts.values())


class Hadoop:
    """Each method takes local paths, globs or hdfs:// URLs, and the keys of `SETTING_NAMES`."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._log = scratch / "hadoop.log"
        with self._log.open("w") as log:
            self._jvm = subprocess.Popen(
                ["java", *java.QUICK_START, "-cp", java.classpath(), "Oracle"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=os.environ | {"LC_ALL": "C.UTF-8"},
            )

    def splits(self, *paths, **settings) -> list[Split]:
        """Return what TextInputFormat.getSplits does. Files come in the order Hadoop lists them."""
        answer = self._ask("splits", paths, settings)
        return [Split(path, start, length, tuple(hosts)) for path, start, length, hosts in answer]

    def records(self, *paths, **settings) -> list[list[tuple[int, str]]]:
        """Return the byte offset and the text of each line, split by split."""
        return [list(map(tuple, split)) for split in self._ask("records", paths, settings)]

    def wordcount(self, *paths, **settings) -> WordCount:
        """Run the WordCount of Hadoop's examples."""
        output = Path(tempfile.mkdtemp(dir=self._scratch), "output")
        counters = self._ask("wordcount", paths, settings, output=str(output))
        parts = {part.name: part.read_bytes() for part in sorted(output.glob("part-*"))}
        return WordCount(parts, counters)

    def close(self) -> None:
        self._jvm.communicate()

    def _ask(self, about, paths, settings, **more):
        question = {"about": about, "paths": [str(path) for path in paths], **more}
        question["settings"] = {
            "hadoop.tmp.dir": str(self._scratch),
            "mapreduce.jobtracker.staging.root.dir": str(self._scratch / "staging"),
            "mapreduce.client.completion.pollinterval": 20,
            "mapreduce.task.io.sort.mb": 16,
            **{SETTING_NAMES[name]: value for name, value in settings.items()},
        }
        self._jvm.stdin.write(json.dumps(question).encode() + b"\n")
        self._jvm.stdin.flush()
        reply = json.loads(self._jvm.stdout.readline() or '{"error": "The JVM ended."}')
        if "error" in reply:
            raise ServiceError(f"{reply['error']}\n{self._log.read_text()[-2000:]}")
        return reply["answer"]
