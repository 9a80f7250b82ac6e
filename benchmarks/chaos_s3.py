"""The jobs of `chaos` that write to S3."""

import os
from pathlib import Path
from typing import ClassVar

import botocore.session
import pyarrow as pa

import etl
from benchmarks.chaos_jobs import MODES, NEXT, Job, visible
from etl.storage import resolve_output
from etl.storage.base import MissingPathError
from tests.services.daemon import DaemonServer
from tests.services.s3 import S3
from tests.support import from_table


def objects_and_uploads(url: str) -> tuple[set[str], int]:
    """List the URLs of the objects below a folder, and count the open uploads there."""
    bucket, _, folder = url.removeprefix("s3://").partition("/")
    client = botocore.session.Session().create_client(
        "s3", endpoint_url=os.environ["AWS_ENDPOINT_URL"]
    )
    where = {"Bucket": bucket, "Prefix": f"{folder}/"}
    pages = client.get_paginator("list_objects_v2").paginate(**where)
    keys = (each["Key"] for page in pages for each in page.get("Contents", ()))
    uploads = client.list_multipart_uploads(**where).get("Uploads", ())
    return {f"s3://{bucket}/{key}" for key in keys if not key.endswith("/")}, len(uploads)


class S3Job(Job):
    """The output is read by its manifest, and at the end also by a plain listing."""

    modes: ClassVar = {**MODES, "merge": MODES["error"]}
    is_relayed: ClassVar = True

    @staticmethod
    def servers(folder: Path) -> list[DaemonServer]:
        return [S3(folder / "s3")]

    @property
    def home(self) -> str:
        return f"s3://etl/{self.name}/out"

    def put_old(self) -> None:
        store, path = resolve_output(self.out if self.single_file else f"{self.out}/part-m-00000")
        with store.create(path) as stream:
            stream.write(b"-3\n-2\n-1\n")

    def visible(self) -> list[int] | None:
        try:
            if self.mode == "sync":
                return sorted(etl.read_parquet(self.out).to_arrow()["n"].to_pylist())
            lines = etl.read_text(self.out).to_arrow()["line"].to_pylist()
        except MissingPathError:
            return None
        return sorted(int(line.partition("\t")[0]) for line in lines)

    def is_set_aside(self) -> bool:
        return False

    def faults_at_the_end(self) -> dict[str, int]:
        faults = super().faults_at_the_end()
        if self.single_file:
            self.put(from_table(pa.table({"n": NEXT})), False, mode="overwrite", single_file=True)
        else:
            faults |= self.run_next_job()
        objects, uploads = objects_and_uploads(f"s3://etl/{self.name}")
        return faults | {
            "WRONG: a listing shows other rows": visible(self.out) != self.visible(),
            "WRONG: staging left": sum(".etl-staging/" in each for each in objects),
            "WRONG: uploads left": uploads,
        }
