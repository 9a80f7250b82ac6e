"""Sqoop 1.4.7, with Hive 2.3's own shell, and `etl` load the same tables on two nights."""

import shlex
from pathlib import Path

from tests.cli.test_against_sqoop import fetched, prepared, run_sqoop
from tests.services import ROOT, java
from tests.services.hdfs import write_configuration

FIRST_NIGHT = r"""
DROP TABLE IF EXISTS t;
CREATE TABLE t (id int PRIMARY KEY, word text, amount numeric(12, 2), ratio real, small smallint,
    flag bool, day date, at timestamp, clock time);
INSERT INTO t VALUES (1, 'é\中', 0.1, 1.1, 7, true, '2010-05-01', '2010-05-01 01:02:03',
    '01:02:03');
INSERT INTO t (id) VALUES (2)"""
SECOND_NIGHT = """INSERT INTO {}.t VALUES (3, '', -9999999999.99, 1e10, -1, false, '1999-12-31',
    '1969-12-31 23:59:59.12', '00:00:00'), (4, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)"""
NULLS = r"--null-string '\\N' --null-non-string '\\N'"
CASES = [
    "--table t --target-dir {name} --delete-target-dir",
    f"--table t --hive-overwrite --fields-terminated-by , -z {NULLS}",
    "--table t --hive-overwrite --hive-partition-key night --hive-partition-value 'a/{night} :%'",
    "--table t --incremental append --check-column id --last-value {last} --escaped-by '!'",
    """-e "SELECT * FROM {schema}.t WHERE $CONDITIONS" --target-dir {name} --external-table-dir
        {folder}/external/{name} --map-column-hive 'id=STRING,amount=DECIMAL(14%2C3)'""",
]
# Sqoop runs only one HCatalog job in a JVM. This table has other types, order and partitions.
HCATALOG_TABLE = """(at STRING, amount DECIMAL(12, 2), id BIGINT, word STRING, ratio FLOAT,
    flag INT, clock STRING, day BIGINT, more STRING) PARTITIONED BY (night STRING, small STRING)
    STORED AS TEXTFILE"""
# Sqoop's table has DOUBLE and STRING for these types, and the word "null" for a NULL of text.
AS_IN_THE_SOURCE = """id, nullif(word, 'null'), CAST(amount AS DECIMAL(12, 2)),
    CAST(ratio AS FLOAT), small, flag, try_cast(day AS DATE), try_cast(at AS TIMESTAMP),
    nullif(clock, 'null')"""


def hives_jars(metastore):
    """Configure the shell that Sqoop finds on its class path, and return the rest of that."""
    settings = {"hive.metastore.uris": metastore, "hive.async.log.enabled": "false"}
    settings["hive.exec.scratchdir"] = Path("scratch").absolute()
    write_configuration(Path("conf/hive-site.xml"), settings)
    spark = java.build(java.HERE / "jvm/spark", ROOT / "jvm/spark")
    return f":conf:{spark}:{fetched('sqoop-hive', 'hive.xml')}"


def test_tables_are_sqoops_and_sqoops_go_on(
    run, require, postgres_url, postgres_schema, metastore, hive_database, spark, tmp_path
):
    (schema, execute), common = postgres_schema, prepared(require, postgres_url)

    def command(owner, n, night):
        name = f"{owner}{n}"
        flags = CASES[n].format(
            name=name, night=night, last=2 * night - 2, schema=schema, folder=tmp_path
        )
        hive = f"--hive-import --hive-table {hive_database}.{name} --hive-home ."
        tail = f"--class-name Row{n} -- --schema {schema}"
        return shlex.split(f"import {common} -m 1 {hive} {flags} {tail}")

    def by_hcatalog(owner):
        spark.sql(f"CREATE TABLE {hive_database}.{owner} {HCATALOG_TABLE}")
        line = f"""import {common} -m 1 --table t --hive-home . --hcatalog-database {hive_database}
            --hcatalog-table {owner} --hcatalog-partition-keys night
            --hcatalog-partition-values 2"""
        return [*line.split(), "--", "--schema", schema]

    def nightly(night, *owners):
        return [command(owner, n, night) for owner in owners for n in range(len(CASES))]

    second_night = SECOND_NIGHT.format(schema).replace("\n", "")
    login = shlex.split(common.partition("--bindir")[0])
    commands = [*nightly(1, "theirs", "both"), ["eval", *login, "-e", second_night]]
    commands += [*nightly(2, "theirs"), by_hcatalog("theirs")]
    for n, words in enumerate(commands):
        Path(f"{n}").write_text("\n".join(words))
    execute(FIRST_NIGHT)
    run_sqoop(map(str, range(len(commands))), last_jars=hives_jars(metastore))

    execute(FIRST_NIGHT)
    for words in nightly(1, "ours"):
        run(*words)
    execute(second_night)
    for words in [*nightly(2, "ours", "both"), by_hcatalog("ours")]:
        run(*words)

    def rows(columns, table):
        return sorted(spark.sql(f"SELECT {columns} FROM {hive_database}.{table}"), key=repr)

    def without_the_word(table):
        found = [[None if each == "null" else each for each in row] for row in rows("*", table)]
        return sorted(found, key=repr)

    for n, case in enumerate(CASES):
        key = ", night" * ("partition" in case)
        assert len(expected := rows(AS_IN_THE_SOURCE + key, f"theirs{n}")) in (4, 6)
        assert rows("*", f"ours{n}") == expected, case
        assert without_the_word(f"both{n}") == without_the_word(f"theirs{n}"), case
    assert len(rows("*", "theirs")) == 4
    assert rows("*", "ours") == rows("*", "theirs")
    assert rows("word, day", "both0 WHERE id = 4") == [(None, None)]
    assert rows("word, day", "theirs0 WHERE id = 4") == [("null", "null")]
    assert list(Path("external/ours4").glob("[!_.]*"))
