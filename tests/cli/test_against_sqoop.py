"""The same command line, given to Sqoop 1.4.7 and to `etl`, writes the same files."""

import gzip
import shlex
import subprocess
from pathlib import Path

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


def sqoop_classpath():
    jars = ROOT / "sqoop"
    fetch = ["mvn", "-B", "-q", "-f", HERE / "pom.xml", "dependency:copy"]
    java._build(jars, [HERE / "pom.xml"], [*fetch, f"-DoutputDirectory={jars}"])
    return f"classes:{jars}/*:{java.classpath()}"


def parts(folder):
    read = {"": bytes, ".gz": gzip.decompress}
    return {p.name: read[p.suffix](p.read_bytes()) for p in Path(folder).glob("part-*")}


def test_file_names_and_bytes_are_sqoops(run, require, postgres_url, postgres_schema):
    require(java.installed(), "Sqoop as the oracle", f"`apt-get install {java.PACKAGES}`")
    (schema, execute), url = postgres_schema, sa.make_url(postgres_url)
    execute(TABLES)
    connect = f"jdbc:postgresql://{url.host}:{url.port}/{url.database}"
    start = f"""import -Dmapreduce.client.completion.pollinterval=50 --connect {connect}
        --username {url.username} --password {url.password} --bindir classes --skip-dist-cache
        --hadoop-mapred-home ."""
    Path("classes").mkdir()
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

    options = [*java.QUICK_START, "-Duser.timezone=UTC", "-cp", sqoop_classpath()]
    sqoop = subprocess.run(["java", *options, HERE / "Commands.java", *files], capture_output=True)
    assert sqoop.returncode == 0, sqoop.stderr.decode()[-3000:]

    for n, case in enumerate(cases):
        assert parts(f"theirs{n}")
        assert parts(f"ours{n}") == parts(f"theirs{n}"), case
