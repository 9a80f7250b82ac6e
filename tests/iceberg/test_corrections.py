"""Each correction of PyIceberg is still needed, and still takes hold."""

import subprocess
import sys

PROBE = """
import json, struct
from contextlib import suppress
from pyiceberg.avro.decoder import new_decoder
from pyiceberg.avro.file import AvroFileHeader
from pyiceberg.avro.reader import DoubleReader
from etl.iceberg.corrections import correct_pyiceberg

def probe():
    types = [{"type": "fixed", "name": "f", "size": 1}, ["null", "f"]]
    fields = [{"name": f"c{n}", "field-id": n, "type": each} for n, each in enumerate(types)]
    schema = json.dumps({"type": "record", "name": "r", "fields": fields})
    is_named = False
    with suppress(TypeError):
        is_named = len(AvroFileHeader(b"", {"avro.schema": schema}, b"").get_schema()) == 2
    print(DoubleReader().read(new_decoder(struct.pack("<d", 0.1))) == 0.1, is_named)

probe()
correct_pyiceberg()
probe()
"""


def test_the_faults_are_there_until_they_are_corrected():
    printed = subprocess.check_output([sys.executable, "-c", PROBE], text=True)
    assert printed.splitlines() == ["False False", "True True"]
