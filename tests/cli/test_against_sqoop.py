"""The same command line, given to Sqoop 1.4.7 and to `etl`, writes the same files or rows."""

import gzip
import shlex
import subprocess
from pathlib import Path

import pytest
import sqlalchemy as sa

from tests.services import ROOT, java

HERE = Path(__file__).parent / "sqoop"
TABLES = r"""
CREATE TABLE typed (id int PRIMARY KEY, word text, big bigint, amount numeric(20, 10),
    ratio float8, small real, flag bool, day date, clock time, at timestamp, utc timestamptz,
    raw bytea, code char(3));
INSERT INTO typed VALUES
    (1, 'é中', 9007199254740993, 1e-10, 1e7, 1.1, true, '2010-05-01', '01:02:03',
        '2010-05-01 01:02:03', '2010-05-01 01:02:03+02', '\xabcd00', 'a');
INSERT INTO typed (id) VALUES (2);
INSERT INTO typed VALUES
    (3, '', -1, -12.5, 0.00012, 1e10, false, '1999-12-31', '00:00:00',
        '1969-12-31 23:59:59.12', '2010-05-01 00:00:00.000001+00', '', 'abc');
INSERT INTO typed (id, ratio) SELECT 3 + n, x FROM unnest(ARRAY[0, 1, 0.001, 0.00099, 9999999.5,
    12345678.9, -1.5e300, 1e-300, 1200000000, 'NaN', '-Infinity', 100, 0.5]::float8[])
    WITH ORDINALITY AS t(x, n);
CREATE TABLE awkward (id int PRIMARY KEY, note text);
INSERT INTO awkward VALUES (1, 'a,b'), (2, E'c\nd'), (3, '"e", f'), (4, 'g\'), (5, NULL),
    (6, E'h\001i\t'), (7, 'it''s'), (8, '');
"""
# Hadoop's local runner overrides -m with 1, so --split-limit makes Sqoop cut as many splits.
COMMANDS = [
    "--table typed --split-limit 4",
    r"--table typed -m 1 -z --fields-terminated-by '\t' --null-string '\\N' --null-non-string -",
    r"""--table awkward -m 1 --enclosed-by '\"' --escaped-by '\\' --lines-terminated-by ';'""",
    r"--table awkward -m 2 --split-limit 4 --escaped-by '\\' --null-string '\\N'",
    "--table awkward -m 1 --mysql-delimiters",
    r"--table awkward -m 1 --fields-terminated-by '\001' --hive-delims-replacement _",
    """--table typed -m 1 --columns '"id,word"' --where '"id < 3"' --null-string '""' """,
    "--table typed -m 1 --columns id --merge-key id --delete-target-dir",
    """--table typed -m 1 --columns id,day --incremental append --check-column day
        --last-value "'2000-01-01'" --where 'day IS NOT NULL'""",
]
# Sqoop ignores the second part of each. We refuse it, and give Sqoop's rows without it.
IGNORED = [
    ("-e 'SELECT id FROM {}.typed WHERE $CONDITIONS' -m 1", "--where 'id < 3'"),
    ("--table awkward -m 1 --mysql-delimiters", "--fields-terminated-by '|'"),
    ("--table typed -m 1 --columns id --where 'id < 3'", "--where 'id < 2'"),
    ("--table typed -m 1 --columns id --incremental append --check-column id", "--merge-key id"),
]
TWICE = "--table typed -m 1 --columns id --append --merge-key id"

# The table whose columns the target has, the flags of an import that `etl` makes the files with,
# and those of the export.
NULLS = r"--{0}null-string '\\N' --{0}null-non-string '\\N'"
QUOTES = r"""--{0}enclosed-by '\"' --{0}escaped-by '\\'"""
EXPORTS_OF_IMPORTS = [
    ("typed", "--where 'id <> 3'", "--batch"),
    ("typed", f"--where 'id <> 3' -z {NULLS.format('')}", NULLS.format("input-")),
    ("typed", "--columns day,id,word", "--columns day,id,word"),
    ("awkward", f"--where 'id <> 2' {QUOTES.format('')}", QUOTES.format("input-")),
    ("awkward", "--where 'id <> 2' --mysql-delimiters", "--mysql-delimiters"),
    ("awkward", r"--where 'id <> 2' --escaped-by '\\'", r"--escaped-by '\\'"),
]
# A file, and the flags that export it to a table like `typed`. One to update has ids 101 and 102.
EXPORTS_OF_FILES = [
    ("1,,\r\n2,null,null\r\n3, a ,ON\r4,\"b\",0", "--columns id,word,flag"),
    ("1|'a|b'\n2|c'd\\|\n", r"""--columns id,word --fields-terminated-by , --escaped-by '\\'
        --input-fields-terminated-by '|' --input-optionally-enclosed-by "'" """),
    ("1,a;\n2,b;\n", "--columns id,word --input-lines-terminated-by ';'"),
    ("1þþ\n2þ-þ-\n", r"""--columns id,word,big --input-fields-terminated-by '\0376'
        --input-null-string '""' --input-null-non-string -"""),
    ("new,101\nnone,7\n", "--columns word,id --update-key id"),
    ("101,old,5\n102,other,6\n", "--columns id,word,big --update-key id,word"),
    ("1,a\n", "--columns id,word --staging-table stage --clear-staging-table --validate"),
]  # fmt: skip


def fetched(name, pom):
    """Return the class path of the jars that a pom lists."""
    jars, fetch = ROOT / name, ["mvn", "-B", "-q", "-f", HERE / pom, "dependency:copy"]
    java._build(jars, [HERE / pom], [*fetch, f"-DoutputDirectory={jars}"])
    return f"{jars}/*"


def sqoop_classpath():
    return f"classes:{fetched('sqoop', 'pom.xml')}:{java.classpath()}"


def parts(folder):
    read = {"": bytes, ".gz": gzip.decompress}
    return {p.name: read[p.suffix](p.read_bytes()) for p in Path(folder).glob("part-*")}


def run_sqoop(files, zone="UTC", first_jars="", last_jars=""):
    """Run the command in each file, which has one word a line."""
    jars = first_jars + sqoop_classpath() + last_jars
    options = [*java.QUICK_START, f"-Duser.timezone={zone}", "-cp", jars]
    options += ["--add-opens=java.base/java.net=ALL-UNNAMED", f"-Djava.io.tmpdir={Path.cwd()}"]
    sqoop = subprocess.run(["java", *options, HERE / "Commands.java", *files], capture_output=True)
    assert sqoop.returncode == 0, sqoop.stderr.decode()[-3000:]


def prepared(require, postgres_url):
    """Return the flags with which each command starts."""
    require(java.installed(), "Sqoop as the oracle", f"`apt-get install {java.PACKAGES}`")
    Path("classes").mkdir()
    url = sa.make_url(postgres_url)
    # Hadoop's local runner may start a task before it has handed it the value of --password.
    connect = f"jdbc:postgresql://{url.host}:{url.port}/{url.database}?password={url.password}"
    return f"""-Dmapreduce.client.completion.pollinterval=50 --connect {connect}
        --username {url.username} --bindir classes --skip-dist-cache
        --hadoop-mapred-home ."""


@pytest.fixture
def common(run, require, postgres_url, postgres_schema):
    postgres_schema[1](TABLES)
    return prepared(require, postgres_url)


def test_file_names_and_bytes_are_sqoops(run, common, postgres_schema):
    schema, start = postgres_schema[0], f"import {common}"
    cases = [(flags, "") for flags in [*COMMANDS, TWICE]]
    cases += [(flags.format(schema), ignored) for flags, ignored in IGNORED]
    files = []
    for n, (flags, ignored) in enumerate(cases):
        words, last = (
            shlex.split(f"{start} {flags} --class-name Row{n}"),
            ["--", "--schema", schema],
        )
        ours, extra = ["--target-dir", f"ours{n}", *last], shlex.split(ignored)
        if extra:
            assert extra[0] in run(*words, *extra, *ours, code=2).stderr
        Path(f"{n}").write_text("\n".join([*words, *extra, "--target-dir", f"theirs{n}", *last]))
        for _ in range(2 if flags == TWICE else 1):
            run(*words, *ours)
            files.append(f"{n}")

    run_sqoop(files)

    for n, case in enumerate(cases):
        assert parts(f"theirs{n}")
        assert parts(f"ours{n}") == parts(f"theirs{n}"), case


def test_exported_rows_are_sqoops(run, common, postgres_url, postgres_schema):
    schema, execute = postgres_schema
    last, cases = ["--", "--schema", schema], []
    for table, importing, flags in EXPORTS_OF_IMPORTS:
        folder = f"in{len(cases)}"
        run(
            *shlex.split(f"import {common} --table {table} {importing} --target-dir {folder}"),
            *last,
        )
        Path(folder, "_manifest.json").unlink()  # The flags alone are to tell how it is written.
        cases.append((table, flags))
    for content, flags in EXPORTS_OF_FILES:
        Path(f"in{len(cases)}").write_bytes(content.encode())
        cases.append(("typed", flags))
    execute("CREATE TABLE stage (LIKE typed)")
    for n, (table, flags) in enumerate(cases):
        for name in (f"ours{n}", f"theirs{n}"):
            execute(f"CREATE TABLE {name} (LIKE {table} INCLUDING ALL)")
            if "--update-key" in flags:
                execute(f"INSERT INTO {name} (id, word) VALUES (101, 'old'), (102, 'old')")
        words = shlex.split(f"export {common} -m 1 {flags} --export-dir in{n} --class-name Row{n}")
        Path(f"{n}").write_text("\n".join([*words, "--table", f"theirs{n}", *last]))
        run(*words, "--table", f"ours{n}", *last)

    run_sqoop(map(str, range(len(cases))))

    with sa.create_engine(postgres_url, poolclass=sa.NullPool).connect() as connection:
        for n, case in enumerate(cases):
            ours, theirs = (
                connection.exec_driver_sql(
                    f"SELECT t::text FROM {schema}.{name} t ORDER BY id"
                ).all()
                for name in (f"ours{n}", f"theirs{n}")
            )
            assert theirs
            assert ours == theirs, case
