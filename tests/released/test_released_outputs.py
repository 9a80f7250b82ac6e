"""What release 0.1 wrote opens whole, and goes on."""

import json
import shutil

import pytest
import sqlalchemy as sa

import etl
from tests.databases import backends
from tests.databases.backends import rows_of
from tests.databases.jdbc import jars
from tests.released import make
from tests.sources.incremental.jobs import files_in
from tests.support import from_table

BACKENDS = {
    backend.name: backend
    for backend in (backends.SQLITE, backends.POSTGRES, backends.MARIADB, backends.MYSQL8)
}


def copy_of(name, folder):
    return shutil.copytree(make.FOLDER / name, folder / "lake" / name)


@pytest.mark.parametrize("name", make.PLAIN_OUTPUTS)
def test_a_plain_output_is_verified_appended_to_merged_and_overwritten(tmp_path, name):
    (kind, options), out = make.PLAIN_OUTPUTS[name], copy_of(name, tmp_path)

    def write(rows, path=out, **more):
        getattr(from_table(rows), f"write_{kind}")(path, **options, **more)
        return path

    def read(path):
        etl.verify(path)
        return sorted(rows_of(getattr(etl, f"read_{kind}")(path).to_arrow()), key=repr)

    whole = read(write(make.PLAIN, tmp_path / "whole"))
    assert read(out) == whole
    assert len(whole) == 3
    twice = read(write(make.PLAIN, mode="append"))
    assert twice[::2] == twice[1::2] == whole
    assert read(write(make.PLAIN, mode="merge", key="id")) == whole
    shutil.rmtree(out)
    copy_of(name, tmp_path)
    assert len(read(write(make.PLAIN[:1], mode="overwrite"))) == 1


class Load:
    """A copy of a released load, and its table as it was then."""

    def __init__(self, name, db, folder, request):
        self.name, self.db, self.out = name, db, copy_of(name, folder)
        self.table = db.table(make.columns(db.url, keyed=make.LOADS[name][1]))
        self.url, self.options = db.url, {}
        if name.endswith("jdbc"):
            self.url = make.jdbc_url(db.url)
            self.options = {"jars": jars.needed(request, "postgresql")}
        for i in range(1, 6):
            self.insert(i, "NULL" if i == 3 else i * 10)
        url, manifest = sa.make_url(db.url), self.out / "_manifest.json"
        places = {
            make.TABLE: self.table,
            make.FILE: url.database,
            f"{make.SERVER}/etl": f"{url.host}:{url.port}/{url.database}",
            make.digest(make.TABLE): make.digest(self.table),
        }
        for then, now in places.items():
            manifest.write_text(manifest.read_text().replace(then, now))

    def insert(self, i, stamp):
        self.db.run(make.insert(self.table, i, stamp))

    def run(self, url=None, **options):
        result = make.load(
            self.name, url or self.url, self.table, self.out, **self.options | options
        )
        return result.counters["MAP_INPUT_RECORDS"]

    def check(self):
        etl.verify(self.out)
        output, source = etl.read_parquet(self.out), self.db.read(self.table)
        assert output.to_arrow().sort_by("id") == source.to_arrow().sort_by("id")

    @property
    def versions(self):
        record = json.loads((self.out / "_manifest.json").read_text())
        return {each["state"]["version"] for each in record["bookmarks"]}


@pytest.fixture
def load(request, tmp_path):
    backend = BACKENDS[make.LOADS[request.param][0]]
    with backends.open_database(backend, request) as db:
        yield Load(request.param, db, tmp_path, request)


@pytest.mark.parametrize("load", [n for n in make.LOADS if "jdbc" not in n], indirect=True)
def test_a_load_goes_on_and_its_state_becomes_version_2(load):
    _, keyed, mode = make.LOADS[load.name]
    before = files_in(load.out)
    assert (load.run(), load.versions) == (0, {1})
    assert files_in(load.out) == before
    load.insert(6, 60)
    if keyed:
        load.insert(7, 15)
    if mode == "merge":
        load.db.run(f"UPDATE {load.table} SET note = 'quiet' WHERE id = 2")
    assert load.run() == 1 + keyed + (mode == "merge")
    assert (load.run(), load.versions) == (0, {2})
    load.check()


@pytest.mark.parametrize("load", ["sqlite-halves", "sqlite-keyless-halves"], indirect=True)
def test_two_filters_may_change_places_on_the_first_night(load):
    load.insert(6, 45)
    load.insert(7, 70)
    assert [load.run(halves=make.HALVES[::-1]), load.run()] == [2, 0]
    load.check()


@pytest.mark.parametrize("load", ["sqlite-append"], indirect=True)
def test_a_merge_after_released_appends_sees_a_quiet_update(load):
    load.db.run(f"UPDATE {load.table} SET note = 'quiet' WHERE id = 2")
    load.name = "sqlite-merge"
    load.run()
    load.check()


@pytest.mark.parametrize("load", ["postgres-jdbc"], indirect=True)
def test_over_jdbc_the_same_table_in_another_database_is_refused(load, request):
    with backends.open_database(backends.POSTGRES18, request) as other:
        other.table(make.columns(other.url, keyed=True), name=load.table)
        for version in (1, 2):
            assert load.versions == {version}
            with pytest.raises(etl.EtlError, match="was imported with the database"):
                load.run(make.jdbc_url(other.url))
            assert load.run() == 0
    load.insert(6, 15)
    assert load.run() == 1
    load.check()


@pytest.mark.parametrize("load", ["postgres-jdbc"], indirect=True)
def test_a_load_with_the_clients_tokens_goes_on_through_the_native_driver(load):
    load.insert(6, 15)
    assert load.run() == 1
    load.insert(7, 16)
    assert load.run(load.db.url, jars=None) == 1
    load.check()
