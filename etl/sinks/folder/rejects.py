"""The records that `on_error="skip"` left out, which are published beside the parts."""

import posixpath

from etl.sinks.folder.target import PathTarget


def rejects_path(target: PathTarget, number: int = 0) -> str:
    if not target.single_file:
        return f"{target.path}/_rejected-{number:05d}.jsonl"
    return rejects_beside(target.path)


def rejects_beside(file: str) -> str:
    parent, name = posixpath.split(file)
    return posixpath.join(parent, f"_{name}.rejected.jsonl")
