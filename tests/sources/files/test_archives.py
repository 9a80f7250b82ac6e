import gzip
import io
import itertools
import random
import tarfile
import tracemalloc
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import etl
from etl.formats.zips import open_member
from tests.formats.excel.books import by_openpyxl
from tests.formats.reading import put

KINDS = ["zip", "tar", "tar.gz", "tar.bz2", "tar.xz"]
MEMBERS = {
    "export/b.csv": b"id\n2\n",
    "export/a.csv": b"id\n1\n",
    "export/deep/c.csv.gz": gzip.compress(b"id\n3\n"),
    "__MACOSX/export/._a.csv": b"\0\5",
}


def packed(kind, members):
    buffer = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in members.items():
                archive.writestr(name, data)
    else:
        with tarfile.open(fileobj=buffer, mode=f"w:{kind[4:]}") as archive:
            for name, data in members.items():
                member = tarfile.TarInfo(f"./{name}")
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def ids(paths, reader=etl.read_csv, **options):
    return reader(paths, **options).to_arrow()["id"].to_pylist()


@pytest.mark.parametrize("kind", KINDS)
def test_an_archive_is_read_as_a_folder_is(any_dir, kind):
    path = put(f"{any_dir}/in.{kind}", packed(kind, MEMBERS))
    assert ids(path) == ids(any_dir) == ids(f"{any_dir}/*.{kind}") == [1, 2, 3]
    assert ids(f"{path}/export/*.csv") == ids(f"{any_dir}/*.{kind}/**/*.csv") == [1, 2]
    rows = etl.read_csv(f"{path}/export/b.csv", with_path=True).to_arrow().to_pylist()
    assert rows == [{"id": 2, "path": f"{path}/export/b.csv"}]
    with pytest.raises(etl.EtlError, match=r"export/z\.csv does not exist"):
        ids(f"{path}/export/z.csv")


@pytest.mark.parametrize("kind", KINDS[:3])
def test_each_reader_reads_members_at_any_split_size(tmp_path, kind):
    numbers = list(range(3000))
    pq.write_table(pa.table({"id": numbers}), parquet := io.BytesIO(), row_group_size=500)
    members = {
        "a.parquet": parquet.getvalue(),
        "a.xlsx": by_openpyxl(io.BytesIO(), [["id"], *zip(numbers)]).getvalue(),
        "a.csv": "\n".join(map(str, ["id", *numbers])).encode(),
        "a.jsonl": "".join(f'{{"id": {n}}}\n' for n in numbers).encode(),
        "a.json": str([{"id": n} for n in numbers]).replace("'", '"').encode(),
        "a.dat": "".join(f"{n:4}\n" for n in [*numbers, "END"]).encode(),
    }
    path = put(tmp_path / f"in.{kind}", packed(kind, members))
    readers = [etl.read_parquet, etl.read_excel, etl.read_csv, etl.read_jsonl, etl.read_json]
    for name, reader in zip(members, readers, strict=False):
        assert ids(f"{path}/{name}", reader, split_size=4000) == numbers
    layout = {"widths": {"id": 4}, "skip_footer": 1, "split_size": 4000}
    assert ids(f"{path}/a.dat", etl.read_fixed_width, **layout) == numbers
    assert (len(etl.read_csv(f"{path}/a.csv", split_size=4000).plan()) > 1) == (kind == "tar")


def test_workers_read_members(tmp_path, client):
    paths = [put(tmp_path / f"in.{kind}", packed(kind, MEMBERS)) for kind in KINDS[:3]]
    assert ids(paths) == [1, 2, 3] * 3


@pytest.mark.parametrize("kind", KINDS)
def test_a_cut_or_damaged_archive_is_named_and_nothing_is_published(tmp_path, kind):
    lines = {f"{n}.txt": random.Random(n).randbytes(700).hex("\n", 10).encode() for n in range(2)}
    whole, path = packed(kind, lines), tmp_path / f"in.{kind}"
    end = 4096 + 512 if kind == "tar" else len(whole)
    broken = [whole[:size] for size in (*range(0, end, 256), end - 1)]
    # A plain tar archive has checksums for its headers alone.
    for at in (20, 2048 + 20) if kind == "tar" else (200, len(whole) // 3):
        broken.append(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
    for data in broken:
        path.write_bytes(data)
        with pytest.raises(etl.EtlError, match=rf"in\.{kind}.* cut off or damaged"):
            etl.read_text(path, on_error="skip").write_text(tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_no_damage_to_a_zip_archives_directory_hides_a_member(tmp_path):
    whole, errors = packed("zip", {"a.csv": b"id\n1\n", "b.csv": b"id\n2\n"}), 0
    for at, byte in itertools.product(range(whole.index(b"PK\x01\x02"), len(whole)), b"\0_"):
        path = put(tmp_path / "in.zip", whole[:at] + bytes([byte]) + whole[at + 1 :])
        try:
            assert ids(path) == [1, 2]
        except etl.EtlError:
            errors += 1
    assert errors


@pytest.mark.parametrize("kind", ["zip", "tar.gz"])
def test_an_incremental_load_takes_each_member_once(any_dir, kind):
    def load():
        rows = etl.read_csv(f"{any_dir}/inbox", incremental=True)
        return rows.write_parquet(f"{any_dir}/out", mode="append").rows

    first = {"a.csv": b"id\n1\n"}
    put(f"{any_dir}/inbox/1.{kind}", packed(kind, first))
    assert (load(), load()) == (1, 0)
    put(f"{any_dir}/inbox/1.{kind}", packed(kind, first | {"b.csv": b"id\n2\n"}))
    put(f"{any_dir}/inbox/2.{kind}", packed(kind, {"a.csv": b"id\n3\n"}))
    assert load() == 2
    assert sorted(ids(f"{any_dir}/out", etl.read_parquet)) == [1, 2, 3]
    put(f"{any_dir}/inbox/2.{kind}", packed(kind, {"a.csv": b"id\n4\n"}))
    with pytest.raises(etl.EtlError, match=r"a\.csv changed after it was loaded"):
        load()


def test_a_dataset_sees_an_archive_that_was_replaced(tmp_path):
    rows = etl.read_csv(put(tmp_path / "in.tgz", packed("tar.gz", MEMBERS)))
    assert rows.count() == 3
    put(tmp_path / "in.tgz", packed("tar.gz", {"a.csv": b"id\n7\n"}))
    assert rows.to_arrow().to_pylist() == [{"id": 7}]


def test_links_are_followed_only_within_the_archive(tmp_path):
    path, outside = tmp_path / "in.tar", put(tmp_path / "outside.csv", "id\n9\n")
    path.write_bytes(packed("tar", {"a.csv": b"id\n1\n"}))
    with tarfile.open(path, "a") as archive:
        for name, kind, target in [
            ("b.csv", tarfile.LNKTYPE, "./a.csv"),
            ("c.csv", tarfile.SYMTYPE, "b.csv"),
            ("d.csv", tarfile.SYMTYPE, outside),
        ]:
            link = tarfile.TarInfo(name)
            link.type, link.linkname = kind, target
            archive.addfile(link)
    assert ids(f"{path}/[abc].csv") == [1, 1, 1]
    with pytest.raises(etl.EtlError, match=r"d\.csv is .* a link to no file in the archive"):
        ids(path)


def test_what_cannot_be_read_is_refused_by_name(tmp_path):
    path = tmp_path / "in.zip"
    path.write_bytes(packed("zip", {"a.csv": b"id\n1\n", "../a.csv": b"id\n2\n"}))
    with pytest.raises(etl.EtlError, match=r'two members named "a\.csv"'):
        ids(path)
    path.write_bytes(packed("zip", {"inner.zip": packed("zip", MEMBERS)}))
    with pytest.raises(etl.EtlError, match=r"in\.zip/inner\.zip is packed"):
        ids(path)
    data = bytearray(packed("zip", {"a.csv": b"id\n1\n"}))
    data[data.index(b"PK\x01\x02") + 8] |= 1
    path.write_bytes(data)
    with pytest.raises(etl.EtlError, match=r"in\.zip/a\.csv is protected by a password"):
        ids(path)


def test_a_folder_or_a_text_file_may_have_an_archives_name(tmp_path):
    put(tmp_path / "folder.zip/a.csv", "id\n1\n")
    assert ids(tmp_path / "folder.zip") == [1]
    assert ids(put(tmp_path / "codes.zip", "id\n2\n"), compression=None) == [2]


def test_a_wildcard_for_folders_passes_over_the_archives_beside_them(tmp_path):
    put(tmp_path / "may/a.csv", "id\n1\n")
    put(tmp_path / "may.zip", packed("zip", {"a.csv": b"id\n1\n"}))
    put(tmp_path / "half.tgz", "")
    assert ids(tmp_path / "*/*.csv") == ids(tmp_path / "*/**/*.csv") == [1]
    assert ids(tmp_path / "*.{zip,tar}/*.csv") == [1]


@pytest.mark.parametrize("encoding", ["utf-8", "cp437"])
def test_a_name_in_a_zip_archive_needs_no_flag_for_its_encoding(tmp_path, encoding):
    city = "Zürich".encode(encoding)
    stand_in = "#" * len(city)
    data = packed("zip", {f"city={stand_in}/a.csv": b"id\n1\n"}).replace(stand_in.encode(), city)
    rows = etl.read_csv(put(tmp_path / "in.zip", data)).to_arrow()
    assert rows.to_pylist() == [{"id": 1, "city": "Zürich"}]


def test_a_link_in_a_zip_archive_is_not_read_as_a_row(tmp_path):
    link = zipfile.ZipInfo("latest.txt")
    link.external_attr = 0o120777 << 16
    path = put(tmp_path / "in.zip", packed("zip", {"a.txt": b"row\n", link: b"a.txt"}))
    with pytest.raises(etl.EtlError, match=r"latest\.txt is a symbolic link"):
        etl.read_text(path).count()
    assert etl.read_text(f"{path}/a*").count() == 1


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_member_is_unpacked_only_as_far_as_it_is_read(tmp_path, method):
    path, size = tmp_path / "in.zip", 32 << 20
    with zipfile.ZipFile(path, "w", method) as archive:
        archive.writestr("a.csv", b"id\n1\n")
        archive.writestr("empty.csv", b"")
        archive.writestr("zeros", bytes(size))
    assert ids(f"{path}/*.csv") == [1]
    with path.open("rb") as stream:
        tracemalloc.start()
        try:
            assert open_member(stream, archive.getinfo("zeros")).read(1 << 16) == bytes(1 << 16)
            assert tracemalloc.get_traced_memory()[1] < size / 2
        finally:
            tracemalloc.stop()
        (member := archive.getinfo("a.csv")).CRC ^= 1
        with pytest.raises(zipfile.BadZipFile, match="CRC"):
            open_member(stream, member).read()


def test_the_error_for_a_misnamed_file_says_how_to_read_it(tmp_path):
    path = put(tmp_path / "codes.tar.gz", gzip.compress(b"id\n3\n"))
    with pytest.raises(etl.EtlError, match="ending is wrong, rename it, or pass compression="):
        ids(path)
    assert ids(path, compression="gzip") == [3]


@pytest.mark.parametrize("kind", KINDS)
def test_archives_that_were_joined_end_to_end_lose_no_member(tmp_path, kind):
    halves = (packed(kind, {f"{n}.csv": b"id\n%d\n" % n}) for n in (1, 2))
    (path := tmp_path / f"in.{kind}").write_bytes(b"".join(halves))
    try:
        outcome = etl.read_csv(path).to_arrow()["id"].to_pylist()
    except etl.EtlError as error:
        outcome = path.name in str(error)
    assert outcome in ([1, 2], True)
