import json

import pytest
import sqlalchemy as sa
from click.testing import CliRunner

import etl
from etl.cli import main
from etl.databases.database import database_for
from etl.sync.document import Document
from etl.sync.settings import Settings
from tests.databases.backends import POSTGRES
from tests.sync.shop import on

PASSWORD = "p@ss/w%41rd:#?&;}x=1"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("exclud = []", r'line 4: There is no key "exclud". Did you mean "exclude"\?'),
        ("[table.orders]", r'line 4: .* Did you mean "tables"\?'),
        ('mode = "mirorr"', r'line 4: mode has a wrong value. .* Did you mean "mirror"\?'),
        (
            'where = """\ncolums = 1\n"""\n[tables.orders]\n# colums\ncolums = [\n"id",\n]',
            r'line 9, in \[tables.orders\]: .* Did you mean "columns"\?',
        ),
        ('tables.orders = { cursor = "id" }', r'line 4, .* Did you mean "incremental"\?'),
        ("[tables.orders]\nmax_connections = 2", "line 5, .* goes above the first"),
        ("[tables.main.orders]", r'Quote a name with a dot: \[tables."main.orders"\]'),
        ('tables = ["orders"]', "line 4: .* include = "),
        ("max_connections = 0", "line 4: .* whole number from 1"),
        ("max_deletes = 50", "line 4: .* share from 0 to 1"),
        ("key = [1]", "line 4: .* list of names"),
        ('types = { id = "number" }', "line 4: .* Name a type such as"),
        ('[tables.orders]\ntarget = "x/{tabel}"', r"line 5, .* Only \{table\}"),
        ('[tables.orders]\nmode = "append"\ndeletes = "flag"', "line 6, .* deletes goes with"),
        ("\n[tables.order]", r'line 5: There is no table "order". Did you mean "orders"\?'),
        ('include = ["orders", "x*"]', r'line 3: There is no table "x\*"'),
        ('exclude = "*"', "no table to sync"),
        ('where = "id > ${NOT_SET}"', "line 4: The environment variable NOT_SET is not set"),
        ('[tables."o*"]\nkey = ["idd"]', r'line 5, in \[tables.o\*\]: .* Did you mean "id"\?'),
        ('columns = ["id", "vv"]', r'line 4: There is no column "vv". Did you mean "v"\?'),
        ('compression = "zsdt"', r'line 4: .* Did you mean "zstd"\?'),
        ("[tables.orders]\ntarget = 'memory://lake'", "line 5, .* no atomic rename"),
        ("mode = mirror", r"not valid TOML: .*line 4"),
    ],
)
def test_a_mistake_gets_its_place(shop, settings, message):
    shop.table("orders")
    with pytest.raises(etl.UsageError, match=rf"shop\.toml.*{message}"):
        shop.sync(settings)
    assert shop.files() is None


def test_a_file_must_exist_and_name_both_ends(tmp_path):
    with pytest.raises(etl.UsageError, match=r"Cannot read .*shop\.toml"):
        etl.sync(tmp_path / "shop.toml")
    (tmp_path / "shop.toml").write_text("source = 'sqlite:///shop.db'")
    with pytest.raises(etl.UsageError, match="has no target"):
        etl.sync(tmp_path / "shop.toml")


@pytest.mark.parametrize(
    "source",
    [
        "postgresql://ann:${WORD}@db1/shop",
        "postgresql://${NAME}:${WORD}@${PLACE}/shop",
        "postgresql://${LOGIN}@db1/shop",
        "jdbc:postgresql://ann:${WORD}@db1/shop",
        "jdbc:postgresql://db1/shop?user=${NAME}&password=${WORD}",
        "jdbc:sqlserver://db1;user=ann;password=${WORD};databaseName=shop",
        "${URL}",
    ],
)
def test_a_password_may_hold_any_character(tmp_path, monkeypatch, source):
    url = sa.URL.create("postgresql", "ann", PASSWORD, "db1").render_as_string(False)
    variables = {"WORD": PASSWORD, "NAME": "ann", "PLACE": "db1:5432", "URL": url}
    for name, value in (variables | {"LOGIN": f"ann:{PASSWORD}"}).items():
        monkeypatch.setenv(name, value)
    (tmp_path / "shop.toml").write_text(f"source = '{source}'\ntarget = '$${{table}}'")
    settings = Settings.of(Document.load(tmp_path / "shop.toml"))
    url = database_for(settings.run["source"]).address.url
    assert (url.username, url.password) == ("ann", PASSWORD)
    assert settings.defaults["target"] == "${table}"


@on(POSTGRES)
@pytest.mark.parametrize("flags", [["-vv"], ["--json", "--log-format", "json"]])
def test_no_secret_is_shown_or_stored(shop, monkeypatch, flags):
    url = sa.make_url(shop.url)
    monkeypatch.setenv("SHOP_PASSWORD", url.password)
    monkeypatch.setenv("SALT", "pinch-of-salt")
    shop.url = shop.url.replace(url.password, "${SHOP_PASSWORD}")
    shop.table("good")
    shop.table("bad")
    file = shop.write("""where = "v <> '${SALT}'"\n[tables.@bad]\nwhere = "id = '${SALT}'" """)
    done = CliRunner().invoke(main, ["sync", str(file), "--keep-going", *flags])
    assert done.exit_code == 1
    assert "invalid input syntax" in done.output
    for secret in (url.password, "pinch-of-salt"):
        assert secret not in done.output + repr(shop.files())


def test_the_command_reports_each_table(shop):
    shop.table("a")
    shop.table("b")

    def run(settings, *flags):
        return CliRunner().invoke(main, ["sync", str(shop.write(settings)), *flags])

    def reported(done):
        tables = json.loads(done.stdout)["tables"]
        return done.exit_code, [(each["status"], each.get("rows")) for each in tables.values()]

    bad = '[tables.b]\ncolumns = ["vv"]'
    assert reported(run(bad, "--json")) == (2, [("skipped", None), ("failed", None)])
    assert reported(run(bad, "--json", "--keep-going")) == (1, [("published", 4), ("failed", None)])
    assert reported(run("", "--json", "--dry-run")) == (0, [("planned", 0), ("planned", 4)])
    done = run(bad)
    assert f'Table "b": {shop.file}, line 5, in [tables.b]: There is no column "vv".' in done.stderr
    assert run("").stdout.splitlines()[-1].split() == [
        *("b", "published", "mirror", "4", "4", shop.path("b"))
    ]
