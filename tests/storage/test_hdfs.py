"""What is particular to HDFS: users, settings, block locations, and servers that fail."""

import inspect
import random
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hdfs_native import Client, WriteOptions

import etl
from etl.errors import EtlError, TransientError, UsageError
from etl.storage import resolve
from etl.storage.base import MissingPathError
from etl.storage.hdfs import webhdfs
from etl.storage.hdfs.background import in_background
from etl.storage.hdfs.settings import default_fs, home_folder
from tests.services import java
from tests.services.hdfs import DATANODE_HOSTS, Hdfs, write_configuration
from tests.storage.test_contract import ODD_NAMES, get, put
from tests.support import wait_until


@pytest.fixture
def configure(tmp_path, monkeypatch):
    def write(settings):
        write_configuration(tmp_path / "conf/core-site.xml", settings)
        monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path / "conf"))

    return write


@pytest.fixture
def silent():
    """The address of a server that accepts connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"127.0.0.1:{server.getsockname()[1]}"


@pytest.fixture
def refusing():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{unused.getsockname()[1]}"


def name_service(*addresses):
    ids = [f"nn{number}" for number in range(len(addresses))]
    return {
        "fs.defaultFS": "hdfs://prod",
        "dfs.ha.namenodes.prod": ",".join(ids),
        **{f"dfs.namenode.rpc-address.prod.{i}": a for i, a in zip(ids, addresses, strict=True)},
    }


def test_a_refusal_names_the_user_and_the_way_out(hdfs_dir, monkeypatch):
    monkeypatch.setenv("HADOOP_USER_NAME", "ada")
    store, path = resolve(f"{hdfs_dir}/a")
    with pytest.raises(EtlError, match=r'Permission denied.*HADOOP_USER_NAME.*"ada"') as caught:
        store.create(path)
    assert not isinstance(caught.value, TransientError)
    assert "\n" not in str(caught.value)


def test_the_user_travels_to_workers(hdfs_dir, hdfs_client, client, monkeypatch):
    root = resolve(hdfs_dir)[1]
    hdfs_client.set_permission(root, 0o777)
    users = [f"user{number % 3}" for number in range(12)]
    stores = []
    for user in users:
        monkeypatch.setenv("HADOOP_USER_NAME", user)
        stores.append(resolve(hdfs_dir)[0])
    paths = [f"{root}/{number}" for number in range(len(users))]
    client.gather(client.map(lambda store, path: store.mkdir(path), stores, paths))
    assert [hdfs_client.get_file_info(path).owner for path in paths] == users
    left = client.run(subprocess.getoutput, "echo $HADOOP_USER_NAME")
    assert not set(left.values()) & set(users)


def test_settings_shape_new_files(hdfs_dir, hdfs_client, configure):
    configure({"fs.permissions.umask-mode": "077", "size": "2k", "dfs.blocksize": "${size}"})
    store, root = resolve(hdfs_dir, {"replication": 3})
    store.mkdir(f"{root}/d")
    put(store, f"{root}/a")
    file, folder = hdfs_client.list_status(root)
    assert (file.permission, file.blocksize, file.replication) == (0o600, 2048, 3)
    assert folder.permission == 0o700


def test_a_url_without_a_host_is_on_the_default_filesystem(configure, monkeypatch):
    configure({})
    assert default_fs() is None
    with pytest.raises(UsageError, match="HADOOP_CONF_DIR"):
        resolve("hdfs:///a")
    configure({"fs.defaultFS": "hdfs://nn/", "hadoop.security.group.mapping.password": "hunter2"})
    monkeypatch.setenv("HADOOP_USER_NAME", "ada")
    assert (default_fs(), home_folder()) == ("hdfs://nn", "/user/ada")
    store, path = resolve("hdfs:///a//b/../c/")
    assert store.url(path) == "hdfs://nn:8020/a/c"
    assert "hunter2" not in str(store.service.settings)


@pytest.mark.parametrize("dead", ["silent", "refusing"])
def test_a_name_service_finds_its_live_namenode(hdfs_dir, configure, dead, request):
    direct, root = resolve(hdfs_dir)
    put(direct, f"{root}/a")
    (web,) = direct.service.web_addresses()
    settings = name_service(request.getfixturevalue(dead), direct.service.address)
    settings["dfs.namenode.http-address.prod.nn0"] = request.getfixturevalue("refusing")
    settings["dfs.namenode.http-address.prod.nn1"] = web.removeprefix("http://")
    configure(settings)
    store, path = resolve(f"hdfs://{root}/a")
    assert (store.url(path), get(store, path)) == (f"hdfs://prod{root}/a", b"data")
    assert store.blocks(store.stat(path))
    assert store.locality_note is None


def test_all_spellings_of_a_place_are_one(configure):
    mounts = {"fs.viewfs.mounttable.all.link./data": "hdfs://prod/a"}
    configure(name_service("127.0.0.1:8020", "127.0.0.2:8020") | mounts)
    urls = ["hdfs:/a/b", "hdfs://prod/a/b/", "HDFS://localhost/a/./b", "viewfs://all/data/b"]
    assert {store.identify(path) for store, path in map(resolve, urls)} == {("hdfs://prod", "/a/b")}
    with pytest.raises(UsageError, match="mounts no HDFS folder"):
        resolve("viewfs://all/database")


@pytest.mark.parametrize(
    ("url", "options", "message"),
    [
        ("hdfs://nn:port/a", {}, "must look like"),
        ("hdfs://nn:99999/a", {}, "must look like"),
        ("hdfs://nn/a", {"replicaton": 1}, 'Did you mean "replication"'),
    ],
)
def test_a_wrong_url_or_option_is_refused(url, options, message):
    with pytest.raises(UsageError, match=message):
        resolve(url, options)


def test_a_name_that_hdfs_forbids_is_explained(hdfs_dir):
    store, path = resolve(f"{hdfs_dir}/12:30")
    with pytest.raises(EtlError, match='cannot hold ":"'):
        store.create(path)


def test_a_namenode_that_refuses_is_named(refusing):
    store, path = resolve(f"hdfs://{refusing}/a")
    with pytest.raises(TransientError, match=f"NameNode at {refusing} cannot be reached"):
        store.stat(path)


def test_a_silent_namenode_is_given_up_and_the_process_ends(silent):
    script = (
        "from etl.storage import resolve; from etl.storage.hdfs import connection\n"
        f"connection.CONNECT_SECONDS = 0.5; resolve('hdfs://{silent}')[0].stat('/a')"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert done.returncode == 1
    assert f"NameNode at {silent} cannot be reached (no answer)" in done.stderr.decode()


FORK = """
import multiprocessing, sys
from etl.storage import resolve
store, root = resolve(sys.argv[1])

def put(name):
    with store.create(f"{root}/{name}") as file:
        file.write(b"data")

put("parent")
child = multiprocessing.get_context("fork").Process(target=put, args=["child"])
child.start()
child.join()
"""


def test_a_forked_child_connects_anew(hdfs_dir):
    # Not from this process, where the threads of a JVM or a scheduler may hold a lock.
    subprocess.run([sys.executable, "-c", FORK, hdfs_dir], check=True, timeout=120)
    store, root = resolve(hdfs_dir)
    assert get(store, f"{root}/child") == b"data"


def test_a_file_deleted_under_its_writer_fails_to_close(hdfs_dir):
    store, path = resolve(f"{hdfs_dir}/a")
    file = store.create(path)
    file.write(b"data")
    store.delete(path)
    with pytest.raises(MissingPathError) as caught:
        file.close()
    assert caught.value.__context__ is not caught.value
    assert store.stat(path) is None


def test_a_long_listing_is_whole(hdfs_dir):
    store, root = resolve(hdfs_dir)
    paths = [f"{root}/{number:04}" for number in range(1001)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(store.mkdir, paths))
    assert [status.path for status in store.listdir(root)] == paths


def put_both_copies(store, path, data):
    """A file closes once one DataNode has reported each block. Wait for the other's report."""
    put(store, path, data)
    wait_until(lambda: {len(block.hosts) for block in store.blocks(store.stat(path))} == {2})


def test_blocks_are_where_hadoop_says(hdfs_dir, hadoop):
    store, path = resolve(f"{hdfs_dir}/a", {"block_size": 1024})
    put_both_copies(store, path, bytes(20_000))
    ours = [(b.start, b.length, set(b.hosts)) for b in store.blocks(store.stat(path))]
    assert ours == [(s.start, s.length, set(s.hosts)) for s in hadoop.splits(store.url(path))]
    assert set().union(*(hosts for *_, hosts in ours)) == set(DATANODE_HOSTS)


def test_odd_names_have_blocks_too(hdfs_dir):
    store, root = resolve(hdfs_dir)
    for size, name in enumerate(ODD_NAMES, 1):
        put(store, f"{root}/{name}", bytes(size))
        assert [block.length for block in store.blocks(store.stat(f"{root}/{name}"))] == [size]


def test_an_old_server_is_asked_the_old_way(hdfs_dir, monkeypatch):
    store, path = resolve(f"{hdfs_dir}/a", {"block_size": 1024})
    put_both_copies(store, path, bytes(1500))
    ask = webhdfs.request
    monkeypatch.setattr(
        webhdfs, "request", lambda on, path, op: ask(on, path, op.replace("GETFILE", "UNKNOWN"))
    )
    blocks = store.blocks(store.stat(path))
    assert [(b.start, b.length, len(b.hosts)) for b in blocks] == [(0, 1024, 2), (1024, 476, 2)]


def test_without_webhdfs_there_is_a_note_and_no_error(hdfs_dir, configure, refusing):
    configure({})
    for options, note in (({}, "is not known"), ({"webhdfs": refusing}, "Connection refused")):
        store, path = resolve(f"{hdfs_dir}/{len(options)}", options)
        put(store, path)
        assert store.blocks(store.stat(path)) == []
        assert note in store.locality_note


def test_the_address_that_the_note_asks_for_brings_locality(hdfs_dir, configure):
    store, path = resolve(f"{hdfs_dir}/file")
    put(store, path)
    (address,) = store.service.web_addresses()
    configure({})
    assert 'storage_options={"webhdfs"' in resolve(hdfs_dir)[0].locality_note
    assert etl.read_text(f"{hdfs_dir}/file", storage_options={"webhdfs": address}).plan()[0].hosts


@pytest.mark.parametrize(
    ("name", "wrong", "advised"),
    [("dfs.blocksize", "big", "128m"), ("fs.permissions.umask-mode", "u=rwx", "027")],
)
def test_a_setting_is_written_as_the_error_shows(hdfs_dir, configure, name, wrong, advised):
    configure({name: wrong})
    with pytest.raises(EtlError, match=advised):
        put(*resolve(f"{hdfs_dir}/file"))
    configure({name: advised})
    put(*resolve(f"{hdfs_dir}/file"))
    assert etl.read_text(f"{hdfs_dir}/file").plan()[0].path.endswith("/file")


def test_a_file_still_being_written_does_not_pass_for_a_short_one(hdfs_dir, hdfs_client):
    with hdfs_client.create(resolve(hdfs_dir)[1] + "/log") as file:
        file.write(b"one\ntwo\n")
        file.hsync()
        with pytest.raises(EtlError, match="still being written"):
            etl.read_text(hdfs_dir).count()


@pytest.mark.parametrize("read", [etl.read_text, etl.read_csv, etl.read_jsonl])
def test_a_file_that_was_never_synced_does_not_pass_for_an_empty_one(hdfs_dir, hdfs_client, read):
    store, folder = resolve(hdfs_dir)
    line = b'{"a":1}\n' if read is etl.read_jsonl else b"1234567\n"
    put(store, f"{folder}/closed", line)
    put(store, f"{folder}/empty", b"")
    with hdfs_client.create(f"{folder}/log") as file:
        file.write(line * 50_000)
        wait_until(lambda: webhdfs.has_open_block(store.service, f"{folder}/log"))
        assert store.stat(f"{folder}/log").size == 0
        with pytest.raises(EtlError, match="still being written"):
            read(hdfs_dir).count()
    assert read(hdfs_dir).count() == 50_001


def test_parquet_that_was_never_synced_is_not_passed_over(hdfs_dir, hdfs_client):
    store, folder = resolve(hdfs_dir)
    with hdfs_client.create(f"{folder}/open.parquet") as file:
        file.write(b"PAR1" * 100_000)
        wait_until(lambda: webhdfs.has_open_block(store.service, f"{folder}/open.parquet"))
        with pytest.raises(EtlError, match="still being written"):
            etl.read_parquet(hdfs_dir).count()


def test_a_lost_datanode_costs_nothing_and_losing_all_is_transient(require, tmp_path):
    require(java.installed(), "HDFS", f"`apt-get install {java.PACKAGES}`")
    data = random.Random(0).randbytes(1_500_000)
    with Hdfs(tmp_path) as hdfs:
        store, root = resolve(f"{hdfs.url}/tmp")
        put(store, f"{root}/before", data)
        half_written = [store.create(f"{root}/during-{number}") for number in range(6)]
        for file in half_written:
            file.write(data)
            file.flush()

        hdfs.kill_datanode(DATANODE_HOSTS[0])
        for number, file in enumerate(half_written):
            file.close()
            put(store, f"{root}/after-{number}", data)
        assert [get(store, status.path) == data for status in store.listdir(root)] == [True] * 13

        for host in DATANODE_HOSTS:
            hdfs.kill_datanode(host)
        with pytest.raises(TransientError, match="DataNode"):
            get(store, f"{root}/before")
        with pytest.raises(TransientError, match="DataNode"):
            put(store, f"{root}/nowhere", data)


def test_a_key_store_that_is_no_kms_does_not_stop_plain_files(hdfs_dir, configure):
    configure({"hadoop.security.key.provider.path": "jceks://file/etc/hadoop/keys.jceks"})
    store, path = resolve(f"{hdfs_dir}/plain")
    put(store, path, b"text")
    assert get(store, path) == b"text"


def test_hdfs_native_still_takes_its_user_only_from_the_environment():
    """Once it takes one as an argument, etl/storage/hdfs/user.py can go."""
    assert not [name for name in inspect.signature(Client).parameters if "user" in name]


def test_the_environment_is_left_alone_for_the_default_user(hdfs_dir, monkeypatch):
    store, root = resolve(hdfs_dir)
    changed = []
    monkeypatch.setattr("os.putenv", lambda name, _: changed.append(name))
    store.mkdir(f"{root}/folder")
    assert changed == []


def test_hdfs_native_still_has_its_inner_writer(hdfs_dir, hdfs_client):
    path = f"{resolve(hdfs_dir)[1]}/file"
    file = hdfs_client.inner.create(path, WriteOptions())
    file.write(b"abc")
    file.close()
    assert hdfs_client.get_file_info(path).length == 3


def test_calls_share_their_threads():
    threads = {in_background(threading.current_thread).result() for _ in range(200)}
    assert len(threads) < 20
