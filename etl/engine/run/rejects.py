"""Save the records that `on_error="skip"` left out, one JSON object to a line."""

import base64
import json
import uuid
from dataclasses import dataclass
from typing import BinaryIO

from etl.attempt import Rejected
from etl.write_job import CreateFile


@dataclass
class RejectFile:
    """One task's rejected records. The file is made only if there are any, and a way to."""

    create: CreateFile | None
    name: str | None = None
    _stream: BinaryIO | None = None

    def add(self, rejected: Rejected) -> None:
        if self.create is None:
            return
        if self._stream is None:
            self.name = f"rejected-{uuid.uuid4().hex}"
            self._stream = self.create(self.name)
        line = {"path": rejected.path, "offset": rejected.offset, "reason": rejected.reason}
        try:
            line["record"] = rejected.record.decode()
        except UnicodeDecodeError:
            line["record_base64"] = base64.b64encode(rejected.record).decode()
        self._stream.write(f"{json.dumps(line)}\n".encode())

    def close(self) -> None:
        if self._stream is not None:
            self._stream.close()
