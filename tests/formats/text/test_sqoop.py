import csv
import io
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import etl
from tests.formats.tables import dataset


def written(folder, values, **options):
    out = Path(tempfile.mkdtemp(dir=folder), "out")
    table = pa.table({"note": values, "id": range(len(values))})
    dataset(table).write_text(out, style=etl.SqoopText(**options), single_file=True)
    return out.read_bytes().decode()


@pytest.mark.parametrize(
    ("value", "options", "remedy"),
    [
        ("a,b", {}, "--escaped-by"),
        ("a\nb", {}, "--hive-drop-import-delims"),
        ("a\rb", {"escaped_by": "\\"}, "--hive-drop-import-delims"),
        ("null", {}, "--null-string"),
        ("nu\nll", {"hive_delims_replacement": ""}, "--null-string"),
        (0, {"null_non_string": "0"}, "--null-non-string"),
        ('a"b', {"enclosed_by": '"'}, "--escaped-by"),
        ('"a', {"optionally_enclosed_by": '"'}, "--escaped-by"),
    ],
)
def test_what_sqoop_would_corrupt_is_refused(tmp_path, value, options, remedy):
    with pytest.raises(etl.EtlError, match=f'"note".*{remedy}'):
        written(tmp_path, [value], **options)


@settings(max_examples=200)
@given(
    values=st.lists(st.text('a,"\\\n\r', max_size=3), min_size=1, max_size=2),
    enclosing=st.sampled_from([None, "enclosed_by", "optionally_enclosed_by"]),
    escape=st.sampled_from([None, "\\"]),
)
def test_whatever_is_accepted_reads_back(tmp_path, values, enclosing, escape):
    try:
        text = written(
            tmp_path, values, escaped_by=escape, **({enclosing: '"'} if enclosing else {})
        )
    except etl.EtlError:
        assert not escape or "\r" in "".join(values)
        return
    quoting = csv.QUOTE_MINIMAL if enclosing else csv.QUOTE_NONE
    rows = csv.reader(io.StringIO(text, newline=""), escapechar=escape, quoting=quoting)
    assert [row[0] for row in rows] == values


def test_a_number_that_a_null_hides_changes_no_other_value(tmp_path):
    values = pa.array(np.array([1e9, 2e9, 1.5]), mask=np.array([True, False, False]))
    assert written(tmp_path, values) == "null,0\n2.0E9,1\n1.5,2\n"


@given(values=st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1))
def test_floats_take_javas_form_and_keep_their_value(tmp_path, values):
    spelt = [line.split(",")[0] for line in written(tmp_path, values).splitlines()]
    assert [float(text) for text in spelt] == values
    assert ["E" in text for text in spelt] == [bool(v) and not 1e-3 <= abs(v) < 1e7 for v in values]
