"""An inbox of daily files in any format, and the output that they are loaded into."""

import io
import json
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

import etl
from etl.storage import resolve
from tests.formats.reading import put

FORMATS = ("text", "csv", "jsonl", "parquet")


def encoded(format, ids):
    if format == "parquet":
        pq.write_table(pa.table({"id": pa.array(ids, pa.int64())}), stream := io.BytesIO())
        return stream.getvalue()
    lines = [json.dumps({"id": each}) if format == "jsonl" else str(each) for each in ids]
    return "".join(f"{line}\n" for line in ["id"] * (format == "csv") + lines)


@dataclass
class Inbox:
    top: str
    format: str = "csv"

    @property
    def path(self):
        return f"{self.top}/in"

    @property
    def out(self):
        return f"{self.top}/out"

    def add(self, name, *ids):
        return put(f"{self.path}/{name}", encoded(self.format, ids))

    def write(self, name, content):
        return put(f"{self.path}/{name}", content)

    def remove(self, name):
        store, path = resolve(f"{self.path}/{name}")
        store.delete(path)

    def read(self, paths=None, **options):
        return getattr(etl, f"read_{self.format}")(paths or self.path, incremental=True, **options)

    def load(self, paths=None, **options):
        return self.read(paths, **options).write_parquet(self.out, mode="append").rows

    def merge(self, **options):
        return self.read(**options).write_parquet(self.out, mode="merge", key="id")

    def table(self):
        return etl.read_parquet(self.out).to_arrow()

    def ids(self):
        return sorted(map(int, self.table().column(0).to_pylist()))


class Rows(etl.StatefulSink):
    def __init__(self):
        self.rows, self.schemas, self.state = [], [], None

    def load_state(self):
        return self.state

    def begin(self, job):
        self.schemas.append(job.schema)

    def write(self, batches):
        return pa.concat_tables(batches).to_pylist()

    def commit(self, receipts, state):
        self.rows += [row for receipt in receipts for row in receipt]
        self.state = state
