"""Permissions, ACLs, policies and quotas outlive a write, and its staging lays nothing open."""

import json
import os
import shutil
import socket
import stat
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

import pyarrow.compute as pc
import pytest

import etl
from etl.storage import resolve
from tests.services import java
from tests.services.hdfs import ZONE_KEY
from tests.support import Numbers, listing, numbers_in

MODES = [{"mode": "overwrite"}, {"mode": "merge", "key": "n"}, {"mode": "append"}]
NOBODY, GROUP, READER = 65534, 4242, 4343


def write(out, first=0, watch=None, **options):
    rows = etl.read(Numbers(2, first))
    if "partition_by" in options:
        rows = rows.with_columns(k=pc.divide(pc.field("n"), 10))
    if watch:
        rows = rows.map_batches(lambda table: watch() or table)
    return rows.write_text(out, **options)


def no_row():
    pytest.fail("The job should have stopped before it read a row.")


@pytest.fixture
def root(require):
    require(os.geteuid() == 0, "the right to give files away", "run the tests as root")
    require(shutil.which("setfacl"), "setfacl", "`apt-get install acl`")


def setfacl(path, entries):
    subprocess.run(["setfacl", "-m", entries, path], check=True)


def getfacl(path):
    """Return the owner, group, flags and ACLs, without the line that names the file."""
    found = subprocess.run(["getfacl", "-np", path], check=True, capture_output=True, text=True)
    return found.stdout.partition("\n")[2]


def made_in(folder):
    """Return what a file gets that is made in a folder."""
    (probe := folder / ".probe").touch()
    found = getfacl(probe)
    probe.unlink()
    return found


def as_nobody(folder, code):
    """Run a statement as a user who is in GROUP, and return its error."""
    script = f"""
import os, etl
from tests.support import Numbers
rows = etl.read(Numbers(1, first=100))
for _ in range(2):  # Loads every module while they can still be read.
    rows.write_text({str(folder / "warm")!r}, mode="overwrite", single_file=True)
os.setgroups([{GROUP}]), os.setgid({NOBODY}), os.setuid({NOBODY}), os.chdir({str(folder)!r})
for write in {code}:
    try:
        print(write().rows)
    except etl.EtlError as error:
        print(error)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


class TestLocal:
    @pytest.mark.parametrize("parts", [None, 1])
    @pytest.mark.parametrize("options", MODES)
    def test_folders_keep_theirs_and_new_files_inherit(self, root, tmp_path, options, parts):
        setfacl(tmp_path, "d:u:1:rwx")
        write(out := tmp_path / "out", partition_by="k")
        for folder, group in ((out, GROUP), (out / "k=1", GROUP + 1)):
            subprocess.run(["setfacl", "-b", folder], check=True)
            os.chown(folder, NOBODY, group)
            folder.chmod(0o2700)
            setfacl(folder, f"u:{group}:rx,d:u:{group}:rx,d:o::-")
            os.setxattr(folder, "user.steward", b"ada")
        before = getfacl(out), getfacl(out / "k=1")

        result = write(out, 10, partition_by="k", parts=parts, **options)
        assert (getfacl(out), getfacl(out / "k=1")) == before
        assert os.getxattr(out, "user.steward") == os.getxattr(out / "k=1", "user.steward")
        for file in map(Path, [*result.files, out / "_manifest.json", out / "_SUCCESS"]):
            assert getfacl(file) == made_in(file.parent)
        assert (out / "k=2").stat().st_gid == GROUP

    def test_a_single_file_keeps_its_own_and_its_rejects_get_the_same(self, root, tmp_path):
        (out := tmp_path / "out").touch(0o600)
        os.chown(out, NOBODY, GROUP)
        setfacl(out, f"u:{READER}:r,g:{READER}:rw")
        os.setxattr(out, "user.steward", b"ada")
        setfacl(tmp_path, "d:u:1:rwx")
        before = getfacl(out)
        (tmp_path / "in").write_text('{"n": 1}\nsecret\n')
        rows = etl.read_jsonl(tmp_path / "in", on_error="skip")
        result = rows.write_text(out, mode="overwrite", single_file=True)
        assert getfacl(out) == getfacl(result.rejected) == before
        assert os.getxattr(out, "user.steward") == b"ada"

    def test_a_user_who_is_not_the_owner(self, root):
        with tempfile.TemporaryDirectory() as name:
            (home := Path(name)).chmod(0o777)
            write(home / "shared"), write(home / "closed")
            os.chown(home / "shared", 0, GROUP)
            (home / "shared").chmod(0o2770)
            for file, group in (("ours", GROUP), ("theirs", READER)):
                (home / file).write_text("1\n")
                os.chown(home / file, 0, group)
                (home / file).chmod(0o640)
            shared, closed, ours, theirs = as_nobody(
                home,
                "[lambda n=n: rows.write_text(n, mode='overwrite', single_file=os.path.isfile(n))"
                " for n in ('shared', 'closed', 'ours', 'theirs')]",
            )
            assert shared == ours == "10"
            assert "Permission denied" in closed
            assert f"its group is {READER}" in theirs
            found = [(home / name).stat() for name in ("shared", "ours")]
            assert [(each.st_uid, each.st_gid, stat.S_IMODE(each.st_mode)) for each in found] == [
                (0, GROUP, 0o2770),
                (NOBODY, GROUP, 0o640),
            ]
            assert numbers_in(home / "closed") == list(range(20))
            assert numbers_in(home / "theirs") == [1]
            assert not list(home.glob(".*"))

    def test_a_mount_point_is_named_before_any_row(self, tmp_path, monkeypatch):
        def rename(source, target, real=etl.storage.local._rename_unless_taken):
            if source.startswith(f"{out}/") != target.startswith(f"{out}/"):
                raise OSError(18, "Invalid cross-device link")
            real(source, target)

        (out := tmp_path / "out").mkdir()
        monkeypatch.setattr("etl.storage.local._rename_unless_taken", rename)
        with pytest.raises(etl.EtlError, match=f"mount point.*such as {out}/data"):
            write(out, watch=no_row, mode="overwrite")
        assert listing(out) == []
        assert write(out / "data", mode="overwrite").rows == 20


def set_mode(url, mode):
    store, path = resolve(url)
    store.set_access(path, etl.storage.access.Access(**vars(store.access(path)) | {"mode": mode}))


def mode_of(url):
    store, path = resolve(url)
    return store.access(path).mode


@pytest.mark.parametrize(
    ("target", "partition", "staging"),
    [(0o700, 0o755, 0o700), (0o755, 0o700, 0o700), (0o770, 0o770, 0o770), (0o770, 0o700, 0o700)],
)
def test_staging_is_open_only_to_those_who_share_all_the_target(
    any_dir, target, partition, staging
):
    def watch():
        (run,) = listing(f"{any_dir}/.out.etl-staging")
        seen.add(mode_of(f"{any_dir}/.out.etl-staging/{run}"))

    out, seen = f"{any_dir}/out", set()
    write(out, partition_by="k")
    for url, mode in ((out, target), (f"{out}/k=0", target), (f"{out}/k=1", partition)):
        set_mode(url, mode)
    write(out, watch=watch, partition_by="k", mode="overwrite")
    assert seen == {staging}


def test_a_file_and_a_folder_that_change_places_let_in_the_same_people(any_dir):
    write(out := f"{any_dir}/out", single_file=True)
    set_mode(out, 0o640)
    for single_file, mode in ((True, 0o640), (False, 0o750), (True, 0o640)):
        write(out, mode="overwrite", single_file=single_file)
        assert mode_of(out) == mode


@pytest.fixture
def web(hdfs_url):
    """Ask WebHDFS, as the superuser and without the code under test."""
    cluster = resolve(hdfs_url)[0].service
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(url, query):
        method = {"GET": "GET", "DEL": "DELETE"}.get(query[:3], "PUT")
        path = f"{cluster.web_addresses()[0]}/webhdfs/v1{url.removeprefix(hdfs_url)}"
        request = urllib.request.Request(
            f"{path}?user.name={cluster.user}&op={query}", method=method
        )
        with direct.open(request, timeout=60) as response:
            return json.loads(response.read() or "{}")

    return ask


def belongings(web, url):
    status = web(url, "GETFILESTATUS")["FileStatus"]
    usage = web(url, "GETQUOTAUSAGE")["QuotaUsage"]
    return {
        **{name: status.get(name) for name in ("owner", "group", "storagePolicy", "ecPolicy")},
        "acl": web(url, "GETACLSTATUS"),
        "attributes": sorted(map(str, web(url, "GETXATTRS&encoding=hex")["XAttrs"])),
        "quotas": (usage["quota"], usage["spaceQuota"]),
    }


@pytest.fixture
def silent_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"http://127.0.0.1:{server.getsockname()[1]}"


class TestHdfs:
    @pytest.mark.parametrize("options", MODES)
    def test_all_is_kept_by_a_plain_user_without_webhdfs(
        self, hdfs_dir, web, silent_address, options
    ):
        write(out := f"{hdfs_dir}/out", partition_by="k")
        web(hdfs_dir, "SETPERMISSION&permission=777")
        for url, group in ((out, "sales"), (f"{out}/k=0", "sales"), (f"{out}/k=1", "audit")):
            web(url, f"SETOWNER&owner=ada&group={group}")
            web(url, "SETPERMISSION&permission=700")
            web(url, f"MODIFYACLENTRIES&aclspec=user:bob:rwx,default:group:{group}-readers:r-x")
            web(url, "SETSTORAGEPOLICY&storagepolicy=ONE_SSD")
            web(url, "SETXATTR&xattr.name=user.steward&xattr.value=ada&flag=CREATE")
            web(url, "SETQUOTA&namespacequota=100&storagespacequota=1000000")
        before = belongings(web, out), belongings(web, f"{out}/k=1")

        bob = {"user": "bob", "webhdfs": silent_address}
        result = write(out, 10, partition_by="k", storage_options=bob, **options)
        assert (belongings(web, out), belongings(web, f"{out}/k=1")) == before
        for file in result.files:
            found, group = belongings(web, file), "audit" if "k=1" in file else "sales"
            assert (found["group"], found["storagePolicy"]) == (group, before[0]["storagePolicy"])
            assert f"group:{group}-readers:r-x" in found["acl"]["AclStatus"]["entries"]
        assert listing(hdfs_dir) == ["out"]

    def test_new_parts_are_written_under_the_targets_policies(self, hdfs_dir, web, monkeypatch):
        def watch():
            (run,) = listing(f"{hdfs_dir}/.out.etl-staging")
            policy = web(f"{hdfs_dir}/.out.etl-staging/{run}/pieces", "GETSTORAGEPOLICY")
            assert policy["BlockStoragePolicy"]["name"] == "ONE_SSD"

        monkeypatch.setattr("etl.storage.hdfs.store.POLICY_SECONDS", 60)
        write(out := f"{hdfs_dir}/out")
        web(out, "SETSTORAGEPOLICY&storagepolicy=ONE_SSD")
        web(out, "SETECPOLICY&ecpolicy=RS-3-2-1024k")
        result = write(out, 100, watch, mode="overwrite")
        assert {belongings(web, url)["ecPolicy"] for url in (out, *result.files)} == {
            "RS-3-2-1024k"
        }
        assert numbers_in(out) == list(range(100, 120))

    def test_a_single_file_keeps_its_own(self, hdfs_dir, web):
        write(out := f"{hdfs_dir}/out", single_file=True)
        web(hdfs_dir, "MODIFYACLENTRIES&aclspec=default:user:eve:rwx,other::rwx")
        web(out, "SETOWNER&owner=ada&group=sales")
        web(out, "SETACL&aclspec=user::rw-,user:bob:r--,group::---,other::---")
        web(out, "SETSTORAGEPOLICY&storagepolicy=ONE_SSD")
        web(out, "SETXATTR&xattr.name=user.steward&xattr.value=0x00ff&flag=CREATE")
        web(out, "SETXATTR&xattr.name=user.bare&flag=CREATE")
        before, options = belongings(web, out), {"mode": "overwrite", "single_file": True}
        write(out, 100, **options)
        assert belongings(web, out) == before
        with pytest.raises(etl.EtlError, match="its group is sales"):
            write(out, watch=no_row, storage_options={"user": "ada"}, **options)

    def test_parts_that_pass_the_quota_leave_the_old_ones(self, hdfs_dir, web):
        write(out := f"{hdfs_dir}/out")
        used = web(out, "GETQUOTAUSAGE")["QuotaUsage"]["spaceConsumed"]
        web(out, f"SETQUOTA&storagespacequota={used + 2000}")
        with pytest.raises(etl.EtlError, match=r"quota of .*/out is exceeded"):
            etl.read(Numbers(100)).write_text(out, mode="overwrite", parts=2)
        assert etl.verify(out).rows == 20
        web(out, "SETQUOTA&storagespacequota=1")
        with pytest.raises(etl.EtlError, match="over its space quota"):
            write(out, watch=no_row, mode="overwrite")
        web(out, f"SETQUOTA&storagespacequota={used + 2000}")
        assert write(out, 100, mode="overwrite").rows == 20, "old and new need not fit together"

    def test_a_folder_with_snapshots_is_named_before_any_row(self, hdfs_dir, web):
        write(out := f"{hdfs_dir}/out")
        web(out, "ALLOWSNAPSHOT")
        write(out, mode="overwrite")
        web(out, "CREATESNAPSHOT&snapshotname=monday")
        try:
            for options in MODES:
                with pytest.raises(etl.EtlError, match=r"has snapshots.*a folder inside it"):
                    write(out, watch=no_row, **options)
            for _ in range(2):
                assert write(f"{out}/data", mode="overwrite").rows == 20
        finally:
            web(out, "DELETESNAPSHOT&snapshotname=monday")

    def test_the_root_of_an_encryption_zone_is_named_before_any_row(self, hdfs_dir, hdfs_client):
        zone = f"{hdfs_dir}/out/k=9"
        hdfs_client.mkdirs(path := resolve(zone)[1], create_parent=True)
        classes = f"{os.environ['HADOOP_CONF_DIR']}:{java.classpath()}"
        admin = [*java.QUICK_START, "-cp", classes, "org.apache.hadoop.hdfs.tools.CryptoAdmin"]
        create = ["-createZone", "-keyName", ZONE_KEY, "-path", path]
        subprocess.run(["java", *admin, *create], check=True)

        jobs = [(zone, each) for each in (*MODES, {"mode": "overwrite", "single_file": True})]
        for url, options in [*jobs, (f"{hdfs_dir}/out", {"mode": "overwrite"})]:
            with pytest.raises(etl.EtlError, match=r"k=9: .*encryption zone\. Write to a folder"):
                write(url, watch=no_row, **options)
        assert listing(zone) == [".Trash"]
        assert listing(hdfs_dir) == ["out"]
