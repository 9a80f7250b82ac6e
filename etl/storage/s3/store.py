"""A bucket as a store. A folder is there for as long as some key starts with its path."""

import functools
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import PurePosixPath
from typing import Any, BinaryIO, cast

from etl.errors import EtlError
from etl.storage.base import MissingPathError, OutputStore, Status
from etl.storage.local import BLOCK_SIZE
from etl.storage.ranges import open_ranges
from etl.storage.s3.client import PASSING, Client, DeniedError, client_for, side_by_side
from etl.storage.s3.settings import Settings
from etl.storage.s3.upload import OpenUpload, Tag, Upload

ABSENT = "absent"
"""In place of a version: a conditional write is to succeed only if there is no such object."""

_DELETES_AT_ONCE = 1000
_DELETE_PAUSES = (0.2, 1.0, 4.0)  # seconds
_SHORT_LISTING = 100


@dataclass(frozen=True)
class S3Store(OutputStore):
    """An object's `version` is its ETag. A write `if_version` may raise `ConditionError`."""

    scheme: str
    bucket: str
    settings: Settings = field(repr=False, metadata={"secret": True})

    def __reduce__(self) -> tuple[Any, ...]:
        return S3Store, (self.scheme, self.bucket, self.settings)

    def url(self, path: str) -> str:
        return f"{self.scheme}://{self.bucket}{path}"

    def identify(self, path: str) -> tuple[str, str]:
        return f"s3://{self.bucket}", path

    def stat(self, path: str) -> Status | None:
        is_denied = False
        try:
            if path != "/":
                return self.head(path)[0]
        except MissingPathError:
            pass
        except DeniedError:  # S3 also says so of a missing key, to those who may not list it.
            is_denied = True
        if self._first(path, _prefix(path)) or path == "/":
            return folder_status(path)
        if is_denied:
            with suppress(DeniedError):
                if (first := self._first(path, path[1:])) and first.path == path:
                    return first
        return None

    def has(self, path: str, size: int) -> bool:
        """Whether there is an object of this size."""
        status = self.stat(path)
        return bool(status and not status.is_dir and status.size == size)

    def head(self, path: str) -> tuple[Status, dict[str, str]]:
        """Describe an object that must exist, and return its metadata too."""
        found = self._on("look at", path, "head_object")
        status = Status(path, False, found["ContentLength"], found["ETag"], BLOCK_SIZE)
        return status, {name.lower(): value for name, value in found.get("Metadata", {}).items()}

    def listdir(self, path: str) -> list[Status]:
        return _children(path, self._pages(path, Delimiter="/"))

    def listings_above(self, path: str) -> dict[str, list[Status]]:
        """List a folder and all above it at once, but for those that are long or closed to us."""

        def listing(folder: str) -> list[Status] | None:
            with suppress(DeniedError):
                page = next(self._pages(folder, Delimiter="/", MaxKeys=_SHORT_LISTING))
                return None if page.get("IsTruncated") else _children(folder, [page])
            return None

        folders = [path, *map(str, PurePosixPath(path).parents)]
        found = zip(folders, side_by_side(listing, folders), strict=True)
        return {folder: entries for folder, entries in found if entries is not None}

    def walk(self, path: str) -> dict[Status, datetime]:
        """List all objects below a folder, with when each was written. A marker ends in "/"."""
        pages = (page.get("Contents", ()) for page in self._pages(path))
        return {_status(each): each["LastModified"] for page in pages for each in page}

    def open(self, path: str) -> BinaryIO:
        try:
            status, _ = self.head(path)
        except MissingPathError:
            raise MissingPathError(f"Cannot read {self.url(path)}: no such object.") from None

        def fetch(start: int, length: int) -> bytes:
            span = f"bytes={start}-{start + length - 1}"
            answer = self._on("read", path, "get_object", Range=span, IfMatch=status.version)
            return cast(bytes, answer["Body"])

        return open_ranges(self.url(path), status.size, fetch)

    def get(self, path: str) -> tuple[bytes, str]:
        """Return a small object and its version, which is `ABSENT` if there is none."""
        try:
            answer = self._on("read", path, "get_object")
        except MissingPathError:
            return b"", ABSENT
        except DeniedError:
            if self.stat(path):
                raise
            return b"", ABSENT
        return answer["Body"], answer["ETag"]

    def read(self, path: str) -> bytes | None:
        content, version = self.get(path)
        return None if version == ABSENT else content

    def create(self, path: str, inherit_from: str | None = None) -> BinaryIO:
        return cast(BinaryIO, Upload(self, path))

    def put(self, path: str, content: bytes | bytearray, if_version: str | None = None) -> str:
        """Write a small object, and return its version."""
        answer = self._on("write", path, "put_object", Body=content, **_condition(if_version))
        return str(answer["ETag"])

    def copy(self, source: str, target: str) -> None:
        """Copy an object of up to 5 GB within the store."""
        origin = {"Bucket": self.bucket, "Key": source[1:]}
        self._on("write", target, "copy_object", CopySource=origin)

    def delete(self, path: str) -> bool:
        paths = [status.path for status in self.walk(path)]
        if (status := self.stat(path)) and not status.is_dir:
            paths.append(path)
        self.delete_objects(paths)
        return bool(paths)

    def delete_objects(self, paths: Iterable[str]) -> None:
        """Remove just these objects, a thousand to a request. A missing one is no error."""
        all_ = list(paths)
        # One request at a time: AWS counts each key against a rate of 3,500 a second.
        for at in range(0, len(all_), _DELETES_AT_ONCE):
            self._delete(all_[at : at + _DELETES_AT_ONCE])

    def _delete(self, paths: list[str]) -> None:
        """The request succeeds even if keys fail, so botocore does not try those again."""
        for pause in (*_DELETE_PAUSES, None):
            request = {"Objects": [{"Key": path[1:]} for path in paths], "Quiet": True}
            answer = self._call("delete", paths[0], "delete_objects", Delete=request)
            faults = {f"/{each['Key']}": each["Code"] for each in answer.get("Errors", ())}
            if not (paths := [path for path, code in faults.items() if code != "NoSuchKey"]):
                return
            if pause is None or faults[paths[0]] not in PASSING:
                raise EtlError(f"Cannot delete {self.url(paths[0])}: {faults[paths[0]]}.")
            time.sleep(pause)

    def start_upload(self, path: str, metadata: Mapping[str, str]) -> OpenUpload:
        usual = self._additional.get("Metadata", {})
        answer = self._on("write", path, "create_multipart_upload", Metadata={**usual, **metadata})
        return OpenUpload(path, answer["UploadId"])

    def send_part(self, upload: OpenUpload, number: int, content: bytearray) -> Tag:
        """Return what `complete` has to say of the part."""
        part = {"UploadId": upload.id, "PartNumber": number, "Body": content}
        answer = self._on("write", upload.path, "upload_part", **part)
        # AWS wants each part's checksum again if the upload began with an algorithm.
        algorithm = self._additional.get("ChecksumAlgorithm")
        names = ["ETag", f"Checksum{algorithm.upper()}"] if algorithm else ["ETag"]
        return {name: answer[name] for name in names if name in answer}

    def complete(self, upload: OpenUpload, if_version: str | None = None) -> None:
        """Make an upload an object, in one step."""
        parts = [{"PartNumber": number, **tag} for number, tag in enumerate(upload.tags, 1)]
        request = {"UploadId": upload.id, "MultipartUpload": {"Parts": parts}}
        request |= _condition(if_version)
        self._on("write", upload.path, "complete_multipart_upload", **request)

    def abort(self, upload: OpenUpload) -> None:
        """Drop an upload. One that is over already is no error."""
        with suppress(MissingPathError):
            self._on("drop an upload to", upload.path, "abort_multipart_upload", UploadId=upload.id)

    def uploads(self, start: str) -> list[OpenUpload]:
        """List the open uploads whose paths start with some text."""
        found, place = [], {"Prefix": start[1:]}
        while True:
            page = self._call("list the uploads to", start, "list_multipart_uploads", **place)
            found += [OpenUpload(f"/{e['Key']}", e["UploadId"]) for e in page.get("Uploads", ())]
            if not page.get("IsTruncated"):
                return found
            markers = ("KeyMarker", "UploadIdMarker")
            place |= {name: page[f"Next{name}"] for name in markers if page.get(f"Next{name}")}

    def _first(self, path: str, prefix: str) -> Status | None:
        page = next(page for page in self._pages(path, Prefix=prefix, MaxKeys=1) if _tells(page))
        return next(map(_status, page.get("Contents", ())), None)

    def _pages(self, path: str, **request: Any) -> Iterator[dict[str, Any]]:
        request = {"Prefix": _prefix(path), **request}
        while True:
            yield (page := self._call("list", path, "list_objects_v2", **request))
            if not page.get("IsTruncated"):
                return
            request["ContinuationToken"] = page["NextContinuationToken"]

    def _on(self, verb: str, path: str, operation: str, **request: Any) -> dict[str, Any]:
        return self._call(verb, path, operation, Key=path[1:], **request)

    def _call(self, verb: str, path: str, operation: str, **request: Any) -> dict[str, Any]:
        return self._client.call(
            f"{verb} {self.url(path)}", operation, Bucket=self.bucket, **request
        )

    @property
    def _additional(self) -> Mapping[str, Any]:
        return dict(self.settings.options.get("s3_additional_kwargs", {}))

    @functools.cached_property
    def _client(self) -> Client:
        return client_for(self.settings)


def folder_status(path: str) -> Status:
    return Status(path, True, 0, "", BLOCK_SIZE)


def _children(folder: str, pages: Iterable[Mapping[str, Any]]) -> list[Status]:
    found, marker = [], _prefix(folder)
    for page in pages:
        found += [_status(each) for each in page.get("Contents", ()) if each["Key"] != marker]
        found += [folder_status(f"/{e['Prefix'][:-1]}") for e in page.get("CommonPrefixes", ())]
    return sorted(found, key=lambda status: status.path)


def _status(entry: Mapping[str, Any]) -> Status:
    return Status(f"/{entry['Key']}", False, entry["Size"], entry.get("ETag", ""), BLOCK_SIZE)


def _tells(page: Mapping[str, Any]) -> bool:
    """Whether a page shows if there is any key. Among deleted keys, S3 may give empty ones."""
    return bool(page.get("Contents") or not page.get("IsTruncated"))


def _prefix(folder: str) -> str:
    return "" if folder == "/" else f"{folder[1:]}/"


def _condition(version: str | None) -> dict[str, str]:
    if version is None:
        return {}
    return {"IfNoneMatch": "*"} if version == ABSENT else {"IfMatch": version}
