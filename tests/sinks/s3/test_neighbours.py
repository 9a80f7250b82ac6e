"""A write deletes no object, and drops no upload, that another tool has made."""

import time
from contextlib import suppress

import pyarrow as pa
import pytest

import etl
from etl.storage import resolve
from tests.sinks.s3.bucket import numbers, objects, put
from tests.support import content, from_table


def write(out, n, **options):
    return from_table(pa.table({"n": [n], "k": [1]})).write_csv(out, **options)


def test_a_backup_that_is_under_way_beside_the_output_goes_on(lake, out):
    (part,) = write(out, 1).files
    store, path = resolve(part.replace("/out/", "/out.bak/"))
    theirs = store.start_upload(path, {})
    write(out, 2, mode="append")
    assert store.uploads(resolve(lake)[1]) == [theirs]
    store.abort(theirs)


def test_an_upload_to_the_name_of_a_single_file_goes_on(out):
    store, path = resolve(out)
    theirs = store.start_upload(path, {})
    write(out, 1, single_file=True)
    assert store.uploads(path) == [theirs]
    store.abort(theirs)


@pytest.mark.parametrize("name", ["_backup/{}", "k=2/{}", "k=1/{}.bak", "k=1/copy of {}"])
def test_a_copy_of_a_part_within_the_output_stays(out, name):
    (part,) = write(out, 1, partition_by="k").files
    put(f"{out}/{(copy := name.format(part.rpartition('/')[2]))}", content(part))
    with suppress(etl.EtlError):  # A name that is not a part's stops the job, as on a disk.
        write(out, 2, partition_by="k", mode="append")
    assert copy in objects(out)


def test_a_replaced_file_that_is_put_back_is_read_and_stays(out):
    put(f"{out}/part-00000.csv", b"n,k\n1,1\n")
    write(out, 2, mode="overwrite")
    time.sleep(1.1)  # S3 tells the time of an object to the second.
    put(f"{out}/part-00000.csv", b"n,k\n1,1\n")
    write(out, 3, mode="append")
    assert sorted(numbers(out)) == [1, 2, 3]


def test_an_incremental_load_goes_on_after_its_output_is_copied_to_s3_and_back(out, tmp_path):
    def load(night, target):
        (tmp_path / f"{night}.csv").write_text(f"n\n{night}\n")
        etl.read_csv(tmp_path / "*.csv", incremental=True).write_csv(target, mode="append")
        assert (numbers(target), etl.verify(target).rows) == (list(range(night + 1)), night + 1)

    load(0, first := tmp_path / "first")
    for file in filter(type(first).is_file, first.rglob("*")):
        put(f"{out}/{file.relative_to(first)}", file.read_bytes())
    load(1, out)
    for name in objects(out):
        (file := tmp_path / "last" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content(f"{out}/{name}"))
    load(2, tmp_path / "last")
