"""Our readers see what the manifest says, by whatever path they come."""

import pyarrow as pa
import pytest

import etl
from etl.sinks.folder.contents import UNREPORTED
from etl.storage import resolve
from etl.storage.s3.store import S3Store
from tests.sinks.s3.bucket import killed_at_commit, leftovers, numbers, objects, put
from tests.support import content, from_table


def write(out, ns, **options):
    table = pa.table({"n": ns, "k": [n % 2 for n in ns]})
    return from_table(table).write_csv(out, partition_by="k", **options)


def by_every_path(lake):
    whole = ["out", "out/*/*.csv", "out/k=*", "*", "**/part-*", "o*/k={0,1}"]
    found = [numbers(f"{lake}/{path}") for path in whole] + [numbers(lake, recursive=True)]
    assert found == found[:1] * len(found)
    odd = [n for n in found[0] or () if n % 2]
    assert numbers(f"{lake}/out/k=1") == numbers(f"{lake}/out/k=1/*") == (odd or None)
    return found[0]


def test_a_first_write_that_died_before_its_manifest_does_not_exist(lake, out):
    with killed_at_commit():
        write(out, [0, 1])
    (part, *_) = (name for name in objects(out) if "part-" in name)
    assert by_every_path(lake) is numbers(f"{out}/{part}") is None
    with pytest.raises(etl.EtlError, match="does not exist"):
        etl.verify(out)


@pytest.mark.parametrize("after", [False, True])
@pytest.mark.parametrize("old_is_ours", [False, True])
def test_an_overwrite_that_died_shows_the_old_rows_or_the_new(lake, out, after, old_is_ours):
    if old_is_ours:
        write(out, [0, 1])
    else:
        for n in (0, 1):
            put(f"{out}/k={n}/part-00000.csv", f"n\n{n}\n".encode())
    with killed_at_commit(after=after):
        write(out, [2], mode="overwrite")
    assert sum("part-" in name for name in objects(out)) == 3
    assert by_every_path(lake) == ([2] if after else [0, 1])
    if after or old_is_ours:
        assert etl.verify(out).rows == (1 if after else 2)
        write(out, [4], mode="append")
        assert [name for name in leftovers(out) if UNREPORTED not in name] == []


def test_an_incremental_read_takes_only_what_is_committed(out, tmp_path):
    def load():
        etl.read_csv(out, incremental=True).write_csv(tmp_path / "copy", mode="append")
        return numbers(tmp_path / "copy")

    write(out, [0])
    with killed_at_commit():
        write(out, [1], mode="append")
    assert load() == [0]
    write(out, [1], mode="append")
    assert load() == [0, 1]


@pytest.mark.parametrize("old_is_ours", [False, True])
@pytest.mark.parametrize("request_number", range(3))
def test_an_overwrite_in_the_middle_of_a_listing_gives_no_mix(
    out, monkeypatch, old_is_ours, request_number
):
    if old_is_ours:
        write(out, [0, 1])
    else:
        for n in (0, 1):
            put(f"{out}/k={n}/part-00000.csv", f"n\n{n}\n".encode())
    real, calls = S3Store._pages, []

    def pages(store, path, **request):
        calls.extend([path] * ("MaxKeys" not in request))
        if len(calls) > request_number:
            monkeypatch.undo()
            write(out, [2], mode="overwrite")
        return real(store, path, **request)

    monkeypatch.setattr(S3Store, "_pages", pages)
    assert numbers(out) == [2]


def test_a_part_that_is_gone_is_an_error_and_a_strange_one_is_read_and_reported(out):
    gone, _ = write(out, [0, 1]).files
    put(f"{out}/k=1/part-00009.csv", b"n\n9\n")
    assert sorted(numbers(out)) == [0, 1, 9]
    store, path = resolve(gone)
    store.delete(path)
    with pytest.raises(etl.EtlError, match="manifest lists it"):
        numbers(out)
    with pytest.raises(etl.EtlError, match=r"(?s)is missing.*is extra"):
        etl.verify(out)


def test_parts_that_were_copied_or_lost_their_manifest_are_plain_files(lake, out):
    (part,) = from_table(pa.table({"n": [5]})).write_parquet(out).files
    from_table(pa.table({"n": [6]})).write_parquet(f"{lake}/other")
    put(part.replace("/out/", "/other/"), content(part))
    store, path = resolve(out)
    store.delete(f"{path}/_manifest.json")
    for each in (out, f"{lake}/other"):
        from_table(pa.table({"n": [7]})).write_parquet(each, mode="append")
    assert numbers(out, "parquet") == [5, 7]
    assert sorted(numbers(f"{lake}/other", "parquet")) == [5, 6, 7]


def test_a_damaged_manifest_stops_a_read_and_an_overwrite_mends_it(out):
    write(out, [0])
    put(f"{out}/_manifest.json", b"{")
    with pytest.raises(etl.EtlError, match="is damaged"):
        numbers(out)
    write(out, [1], mode="overwrite")
    assert (numbers(out), leftovers(out)) == ([1], [])
