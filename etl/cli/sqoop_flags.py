"""Every flag of Sqoop 1.4.7's import tools: taken, accepted with a note, or refused."""

import re
from datetime import timedelta

import click

from etl.cli.column_types import type_option
from etl.cli.common import (
    choice,
    count,
    json_option,
    note,
    one_character,
    option,
    scheduler_option,
    sql_value_options,
    switch,
)
from etl.cli.sqoop_command import ForeignFlags
from etl.cli.sqoop_syntax import java_string, sql_literal

# A name that ends in "=" takes a value.
_NOTED = {
    "steers only Sqoop's Java code generation": """
        outdir= bindir= package-name= class-name= escape-mapping-column-names=
        input-fields-terminated-by= input-lines-terminated-by= input-enclosed-by=
        input-optionally-enclosed-by= input-escaped-by=
        input-null-string= input-null-non-string=""",
    "steers only MapReduce or Sqoop's own process": """
        hadoop-mapred-home= hadoop-home= mapreduce-job-name= skip-dist-cache
        throw-on-error temporary-rootdir= jt=""",
    "is not needed: each database is read by its fastest exact path": "direct",
    "is not needed: splits hold about equal numbers of rows": "split-limit=",
}
_REFUSED = {
    "Use --as-parquetfile, --as-avrodatafile, --as-csvfile or --as-textfile.": "as-sequencefile",
    "Use --type COLUMN=TYPE, such as --type zip=string.": "map-column-java=",
    "Use --password-file.": "password-alias=",
    "Put the settings in the --connect URL.": "connection-param-file= connection-manager=",
    "Leave it out.": "relaxed-isolation metadata-transaction-isolation-level=",
    "Large values are always written in their rows.": "inline-lob-limit=",
    "Use -m to choose the number of files.": "direct-split-size=",
    "Names are always quoted.": "oracle-escaping-disabled=",
    "No Java class of yours is run.": """
        jar-file= validator= validation-threshold= validation-failurehandler= files= archives=""",
    "Set HADOOP_CONF_DIR, or give a full hdfs:// URL.": "conf=",
    "Only files and Hive tables are written.": """
        hbase-table= column-family= hbase-row-key= hbase-create-table hbase-bulkload
        accumulo-table= accumulo-column-family= accumulo-row-key= accumulo-visibility=
        accumulo-create-table accumulo-batch-size= accumulo-max-latency= accumulo-zookeepers=
        accumulo-instance= accumulo-user= accumulo-password=""",
}
FOREIGN = ForeignFlags.of(_NOTED, _REFUSED)
_HDFS_PROPERTIES = {
    "dfs.replication": "replication",
    "dfs.blocksize": "block_size",
    "dfs.block.size": "block_size",
}
_HARMLESS_PROPERTY = re.compile(
    r"(?!.*output)(mapreduce|mapred|yarn|tez)\..*"
    r"|mapred(uce)?\.(map\.output|compress\.map).*|org\.apache\.sqoop\.splitter\..*"
    r"|hive\.exec\.(max\.)?dynamic\..*"
)
# Sqoop hands what follows "--" to its connector, which takes only --schema. The others are ours.
AFTER_DASHES = """
    --schema --as-csvfile --hive-ddl --unique-key --lookback --dry-run --scheduler --json --type
    --schema-change --max-rows-per-second --keep-going --resume
    --metastore --time-zone --allow-emptied
    --on-invalid --row-security --verbose -v --debug -vv --log-format --help -h --"""


def hdfs_properties(
    ctx: click.Context, param: click.Parameter, properties: tuple[str, ...]
) -> dict[str, str]:
    """Keep the -D properties that HDFS follows, and answer for the others."""
    kept = {}
    for name, equals, value in (each.partition("=") for each in properties):
        if not (equals and re.fullmatch(r"[\w-]+(\.[\w-]+)+", name)):
            raise click.UsageError("-D takes a Hadoop property, as in -D dfs.replication=2.")
        if name in _HDFS_PROPERTIES:
            kept[_HDFS_PROPERTIES[name]] = value
        elif _HARMLESS_PROPERTY.fullmatch(name):
            note(f"-D {name} steers only MapReduce.")
        else:
            raise click.UsageError(
                f"-D {name} is not supported. Set Hadoop's options in HADOOP_CONF_DIR, and "
                "compression with -z."
            )
    return kept


def _span(text: str) -> int | timedelta:
    from etl.values.notation import parse_span

    return parse_span(text)


connection_flags = [
    option("--connect", of="URL", required=True, help="A JDBC or SQLAlchemy URL."),
    option("--username", of="NAME", help="The database user."),
    option("--password", of="TEXT", help="The password. Other users can see it in `ps`."),
    switch("-P", "ask_password", help="Ask for the password."),
    option("--password-file", of="PATH", help="Read the password from a local or HDFS file."),
    option("--driver", of="CLASS", help="The JDBC driver."),
    option("-libjars", "libjars", of="JARS", help="The driver's jars, separated by commas."),
    option("--schema", of="NAME", help="The schema of the tables, as after Sqoop's `--`."),
    option("--options-file", of="PATH", expose_value=False, help="More arguments, one a line."),
]

table_flags = [
    option("--table", of="NAME", help="The table or view."),
    option("--columns", of="A,B", help="The columns, in order."),
    option("--where", of="SQL", help="A condition on the rows."),
    option("-e", "--query", of="SQL", help="A SELECT, with or without $CONDITIONS."),
    option("--split-by", of="COLUMN", help="The column to split on. By default, the key."),
    option("--boundary-query", of="SQL", help="Gives the lowest and highest split value to read."),
    option("--target-dir", of="PATH", help="The output folder."),
    choice(
        "--incremental", ["append", "lastmodified"], "Take only what is new since the last run."
    ),
    option("--check-column", of="COLUMN", help="The column that tells new rows."),
    option(
        "--last-value", of="VALUE", type=sql_literal, help="Never read rows from before this value."
    ),
    option("--merge-key", of="COLUMN", help="Replace the older row that has the same key."),
    option("--unique-key", of="A,B", help="What identifies a row, if the source has no key."),
    option("--lookback", of="SPAN", type=_span, help="How far back to seek late rows: 1000, 7d."),
]

output_flags = [
    option("--warehouse-dir", of="PATH", help="The parent of a folder named after the table."),
    switch("--delete-target-dir", help="Replace the output, once the new one is complete."),
    switch("--append", help="Add parts to an existing folder."),
    choice("--schema-change", ["error", "evolve"], "If the table's columns have changed (error)."),
    count("-m", "--num-mappers", help="Splits (4)."),
    switch("--autoreset-to-one-mapper", help="Not needed: a table without a key is split too."),
    option("--fetch-size", of="ROWS", type=int, help="Rows to fetch at a time."),
    count("--max-rows-per-second", help="Read no faster than this, to spare the server."),
    type_option,
    *sql_value_options,
    switch("--as-textfile", help="Sqoop's delimited text (the default)."),
    switch("--as-parquetfile", help="Parquet, with exact types."),
    switch("--as-avrodatafile", help="Avro, with exact types."),
    switch("--as-csvfile", help="CSV with a header, which holds any text."),
    switch("-z", "--compress", help="Compress text with gzip, and Avro with deflate."),
    option("--compression-codec", of="NAME", help="A codec's name, or its Hadoop class."),
    one_character("--fields-terminated-by", "Between fields (a comma)."),
    one_character("--lines-terminated-by", "After each row (a line feed)."),
    one_character("--enclosed-by", "Around every field."),
    one_character("--optionally-enclosed-by", "Around fields that hold a terminator."),
    one_character("--escaped-by", "Before special characters."),
    switch("--mysql-delimiters", help="Escape by backslash, and optionally enclose by '."),
    option("--null-string", of="TEXT", type=java_string, help="NULL in text columns (null)."),
    option("--null-non-string", of="TEXT", type=java_string, help="NULL in other columns (null)."),
    switch("--hive-drop-import-delims", help="Drop LF, CR and 0x01 from text columns."),
    option("--hive-delims-replacement", of="TEXT", type=java_string, help="Or replace them."),
    switch("--validate", help="Afterwards, check the row count and the files' checksums."),
    switch("--dry-run", help="Print the plan, and write nothing."),
    option(
        "-D",
        "storage_options",
        of="KEY=VALUE",
        multiple=True,
        callback=hdfs_properties,
        help="dfs.replication or dfs.blocksize. MapReduce's settings get a note.",
    ),
    scheduler_option,
    json_option,
]
