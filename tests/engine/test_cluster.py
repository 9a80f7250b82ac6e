"""Jobs on `dask scheduler` and `dask worker` processes that come, go and differ."""

import os
import signal
import subprocess
import sys
import sysconfig
import time
import traceback
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pytest
import sqlalchemy as sa
from distributed import get_task_stream
from hdfs_native import WriteOptions

import etl
from tests.services.dask_processes import PROJECT, DaskProcesses
from tests.services.hdfs import DATANODE_HOSTS
from tests.support import Numbers, journalled, listing, numbers_in, wait_until


@pytest.fixture(scope="module")
def processes(tmp_path_factory):
    with DaskProcesses(tmp_path_factory.mktemp("dask")) as processes:
        yield processes


@pytest.fixture
def dask(processes):
    """A current client, and a worker on each DataNode's address."""
    have = processes.client.scheduler_info(n_workers=-1)["workers"].values()
    for host in set(DATANODE_HOSTS) - {worker["host"] for worker in have}:
        processes.add_worker(host, wait=False)
    processes.wait_for_workers()
    before = set(processes.workers)
    with etl.connect(processes.address):
        yield processes
    for name in set(processes.workers) - before:
        processes.kill_worker(name)
    processes.wait_for_workers()


@pytest.fixture
def database(postgres_url):
    engine = sa.create_engine(postgres_url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
    with engine.connect() as connection:
        yield connection


def test_relative_paths_are_the_clients(dask, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.txt").write_text("b a\n" * 50)
    with get_task_stream() as stream:
        etl.wordcount("in.txt", split_size=50).write_text("out")
    assert Path("out/part-r-00000").read_text() == "a\t50\nb\t50\n"
    names = {str(task["key"]).rsplit("-", 2)[0] for task in stream.data}
    assert {"read-text-combine", "reduce-write"} <= names


@pytest.fixture
def no_stealing(dask):
    """Keep tasks where they were placed. How many Dask moves depends on each worker's speed."""

    async def turn(dask_scheduler, how):
        await getattr(dask_scheduler.extensions["stealing"], how)()

    dask.client.run_on_scheduler(turn, how="stop")
    yield
    dask.client.run_on_scheduler(turn, how="start")


def test_tasks_are_placed_where_their_block_is(no_stealing, hdfs_dir, hdfs_url, hdfs_client):
    path = hdfs_dir.removeprefix(hdfs_url)
    with hdfs_client.create(f"{path}/in.txt", WriteOptions(block_size=1024, replication=2)) as file:
        file.write(b"1234567\n" * 128 * 60)
    result = etl.read_text(f"{hdfs_dir}/in.txt").write_text(f"{hdfs_dir}/out")
    local, remote = result.counters["DATA_LOCAL_MAPS"], result.counters["REMOTE_MAPS"]
    assert (result.rows, local + remote) == (128 * 60, 60)
    assert local == 60  # by chance it would be 40


def test_a_task_runs_though_no_worker_is_on_its_hosts(client, hdfs_dir, tmp_path):
    etl.read(Numbers(1)).write_text(f"{hdfs_dir}/in")
    counters = etl.read_text(f"{hdfs_dir}/in").write_text(tmp_path / "out").counters
    assert (counters["DATA_LOCAL_MAPS"], counters["REMOTE_MAPS"]) == (0, 1)


def test_a_cap_holds_across_the_workers(dask, tmp_path):
    def overlapping(table):
        (tmp_path / (name := f"busy-{uuid.uuid4().hex}")).touch()
        time.sleep(0.03)
        busy = len(list(tmp_path.glob("busy-*")))
        (tmp_path / name).unlink()
        return {"busy": [busy]}

    rows = etl.read(Numbers(9, cap=2)).map_batches(overlapping, pa.schema({"busy": "int64"}))
    assert max(rows.to_arrow()["busy"].to_pylist()) <= 2
    assert rows.groupby().agg(most=("busy", "max")).to_arrow()["most"][0].as_py() <= 2
    assert rows.to_dask()["busy"].max().compute() <= 2


@pytest.mark.parametrize("grouped", [False, True])
def test_workers_leave_and_join_in_the_middle_of_a_job(dask, tmp_path, any_dir, grouped):
    source = Numbers(12, control=tmp_path)
    rows = etl.read(source).groupby("n").agg() if grouped else etl.read(source)
    (tmp_path / "wait-7").touch()
    with ThreadPoolExecutor() as pool:
        job = pool.submit(rows.write_text, f"{any_dir}/out")
        try:
            pid = wait_until(lambda: dict(source.reads()).get(7))
            dask.kill_worker(next(name for name, each in dask.workers.items() if each.pid == pid))
            dask.add_worker(wait=False)
        finally:
            (tmp_path / "wait-7").unlink()
        result = job.result()
    assert source.take_reads().count(7) == 2
    assert numbers_in(f"{any_dir}/out") == source.numbers
    assert result.counters["MAP_INPUT_RECORDS"] == 120
    assert listing(any_dir) == ["out"]


def test_a_worker_that_dies_after_writing_its_part_doubles_nothing(dask, tmp_path, any_dir):
    def die_once_the_file_is_closed(table):
        if table["n"][0].as_py() == 15 and not (tmp_path / "died").exists():
            (tmp_path / "died").write_text(str(os.getpid()))
            sys.modules["etl.engine.run.task"].current_worker = lambda: os._exit(1)
        return table

    rows = etl.read(Numbers()).map_batches(die_once_the_file_is_closed)
    result = rows.write_text(f"{any_dir}/out")
    pid = int((tmp_path / "died").read_text())
    dead = next(name for name, each in dask.workers.items() if each.pid == pid)
    assert dask.workers.pop(dead).wait(10) == 1
    assert numbers_in(f"{any_dir}/out") == list(range(30))
    assert result.rows == result.counters["MAP_INPUT_RECORDS"] == 30


def packages_without(folder, *prefixes):
    """Link all that is installed into a folder, but for some packages."""
    folder.mkdir()
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if not entry.name.startswith(prefixes):
            (folder / entry.name).symlink_to(entry)
    return folder


def test_a_worker_without_the_package_is_named(dask, tmp_path):
    dask.add_worker("127.0.0.9", python=["-S"], path=[packages_without(tmp_path / "lib", "etl")])
    with pytest.raises(etl.EtlError, match=r"not installed on tcp://127\.0\.0\.9"):
        etl.read(Numbers()).write_text(tmp_path / "out")
    assert listing(tmp_path) == ["lib"]


def test_a_worker_without_the_driver_is_named(dask, tmp_path, postgres_url):
    path = [packages_without(tmp_path / "lib", "psycopg"), PROJECT]
    dask.add_worker("127.0.0.9", python=["-S"], path=path)
    with pytest.raises(etl.EtlError, match=r"worker tcp://127\.0\.0\.9.*pip install"):
        etl.read_sql(postgres_url, query="SELECT 1 AS n").write_text(tmp_path / "out")
    assert listing(tmp_path) == ["lib"]


def test_a_worker_that_cannot_see_a_local_path_is_named(dask, tmp_path):
    if subprocess.run("unshare -rm true", shell=True, capture_output=True).returncode:
        pytest.skip("Needs mount namespaces, to hide a folder from one worker.")
    (tmp_path / "in.txt").write_text("a\n")
    hide = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', str(tmp_path)]
    dask.add_worker("127.0.0.9", launcher=hide)
    with pytest.raises(etl.EtlError, match=r"127\.0\.0\.9.*cannot see the folder of .*out"):
        etl.read(Numbers()).write_text(tmp_path / "out")
    with pytest.raises(etl.EtlError, match=r"127\.0\.0\.9.*in\.txt"):
        etl.read_text(tmp_path / "in.txt").count()
    assert listing(tmp_path) == ["in.txt"]


def test_a_wrong_scheduler_address_is_named():
    with pytest.raises(etl.EtlError, match="Cannot reach a Dask scheduler"), etl.connect("x://y"):
        pass
    assert etl.read(Numbers(1)).to_delayed()[0].compute().num_rows == 10


SLOW_IMPORT = """
import signal, sys, time, etl
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
url, view, out, scheduler = sys.argv[1:]
with etl.connect(scheduler or None):
    try:
        etl.read_sql(url, query=f"SELECT n, pg_sleep(200)::text AS nap FROM {view}").write_text(out)
    except KeyboardInterrupt:
        print("interrupted", flush=True)
        time.sleep(200)
"""


@pytest.mark.parametrize("on_cluster", [False, True])
def test_ctrl_c_ends_the_statements_and_frees_the_connections(
    dask, database, postgres_url, tmp_path, on_cluster
):
    name = f"t_{uuid.uuid4().hex}"
    url = sa.make_url(postgres_url).update_query_dict({"application_name": name})
    ours = f"SELECT wait_event FROM pg_stat_activity WHERE application_name = '{name}'"
    arguments = [url.render_as_string(False), "generate_series(1, 9) n", tmp_path / "out"]
    command = [sys.executable, "-c", SLOW_IMPORT, *arguments, dask.address * on_cluster]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as client:
        try:
            wait_until(lambda: ("PgSleep",) in database.exec_driver_sql(ours).all())
            client.send_signal(signal.SIGINT)
            assert client.stdout.readline() == "interrupted\n"
            wait_until(lambda: not database.exec_driver_sql(ours).all(), 20)
        finally:
            client.kill()
    assert listing(tmp_path) == []


def test_a_failed_job_on_a_cluster_resumes(dask, tmp_path):
    source, out = Numbers(6, control=tmp_path), tmp_path / "out"
    (tmp_path / "wait-5").touch()
    (tmp_path / "fail-5").touch()
    with ThreadPoolExecutor() as pool:
        job = pool.submit(etl.read(source).write_text, out)
        try:
            wait_until(lambda: journalled(out) == 5)
        finally:
            (tmp_path / "wait-5").unlink()
        with pytest.raises(RuntimeError):
            job.result()
    (tmp_path / "fail-5").unlink()
    source.take_reads()
    etl.read(source).write_text(out, resume=True)
    assert source.take_reads() == [5]
    assert numbers_in(out) == source.numbers


def test_no_password_reaches_a_log_a_task_name_or_a_file(dask, database, postgres_url, tmp_path):
    role, secret = f"r_{uuid.uuid4().hex}", "p@ss?w#rd"
    database.exec_driver_sql(f"CREATE ROLE {role} LOGIN PASSWORD '{secret}'")
    try:
        url = sa.make_url(postgres_url).set(username=role, password=secret).render_as_string(False)
        rows = etl.read_sql(url, query="SELECT n FROM generate_series(1, 9) n")
        with get_task_stream() as stream:
            shown = [rows, rows.plan(), rows.to_delayed(), rows.write_text(tmp_path / "out")]
            with pytest.raises(ZeroDivisionError) as bug:
                rows.map_batches(lambda table: 1 / 0).count()
            parts = rows.to_delayed()
            database.exec_driver_sql(f"ALTER ROLE {role} PASSWORD 'another'")
            with pytest.raises(etl.EtlError, match="password") as refused:
                parts[0].compute()
    finally:
        database.exec_driver_sql(f"DROP ROLE {role}")
    texts = [
        *map(repr, [*shown, stream.data]),
        *(line for each in (bug, refused) for line in traceback.format_exception(each.value)),
        (tmp_path / "out/_manifest.json").read_text(),
        dask.logs(),
    ]
    assert "ZeroDivisionError" in dask.logs()
    assert not [text for text in texts if secret in text or "p%40ss" in text]
