"""What Sqoop's flags mean together, in the library's terms."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

import etl
from etl.cli.common import comma_list, flag_of, given, note
from etl.cli.passwords import read_password
from etl.errors import UsageError

if TYPE_CHECKING:
    from etl.sinks.files.target import Mode

MYSQL_DELIMITERS = {
    "fields_terminated_by": ",",
    "lines_terminated_by": "\n",
    "optionally_enclosed_by": "'",
    "escaped_by": "\\",
}
DELIMITERS = (*MYSQL_DELIMITERS, "enclosed_by")
_TEXT_FLAGS = (*DELIMITERS, "null_string", "null_non_string")
EXCLUSIVE = [
    ("password", "ask_password", "password_file"),
    ("table", "query"),
    ("target_dir", "warehouse_dir"),
    ("append", "delete_target_dir"),
    ("as_textfile", "as_parquetfile", "as_avrodatafile", "as_csvfile"),
    ("hive_drop_import_delims", "hive_delims_replacement"),
    ("enclosed_by", "optionally_enclosed_by"),
    ("as_csvfile", "hive_ddl"),
    ("as_avrodatafile", "hive_ddl"),
    ("hive_import", "hcatalog_table", "hive_ddl"),
    ("export_dir", "hcatalog_table"),
    ("create_hcatalog_table", "drop_and_create_hcatalog_table"),
    ("hive_partition_key", "hcatalog_partition_keys"),
]
_NEEDS = [
    ("incremental", "check_column"),
    ("check_column", "incremental"),
    ("last_value", "incremental"),
    ("unique_key", "incremental"),
    ("lookback", "incremental"),
    ("hive_partition_key", "hive_partition_value"),
    ("hive_partition_value", "hive_partition_key"),
    ("hcatalog_partition_keys", "hcatalog_partition_values"),
    ("hcatalog_partition_values", "hcatalog_partition_keys"),
]
_SCHEME = re.compile(r"[a-zA-Z][\w+.-]*:/")
_CODECS = {"bzip2": "bz2", "zstandard": "zstd", "uncompressed": "none", "default": "deflate"}
# The codecs of each kind of output. The first is that of -z.
_CODECS_OF = {
    "text": ("gzip", "zstd", "bz2", "snappy", "lz4"),
    "Parquet": ("snappy", "gzip", "zstd", "lz4"),
    "ORC": ("zlib", "snappy", "zstd", "lz4"),
    "Avro": ("deflate", "snappy", "zstd", "bz2", "xz"),
}


@dataclass(frozen=True, repr=False)
class Flags:
    """The flags of one command, which may hold a password. One that is not set is None."""

    values: dict[str, Any]

    def __getitem__(self, name: str) -> Any:
        return self.values.get(name)

    def among(self, *names: str) -> list[str]:
        """Return those of the flags that are set, as they are typed."""
        typed = {name: flag_of(name) for name in names} | {"ask_password": "-P"}
        return [typed[name] for name in names if self[name] is not None]


def check(flags: Flags) -> None:
    """Refuse flags that contradict each other, or lack their partner."""
    for names in EXCLUSIVE:
        if len(both := flags.among(*names)) > 1:
            raise UsageError(f"{both[0]} and {both[1]} cannot be used together.")
    for name, partner in _NEEDS:
        if flags.among(name) and not flags.among(partner):
            raise UsageError(f"{flags.among(name)[0]} needs --{partner.replace('_', '-')}.")
    to_folder = not names_hive_table(flags)
    if to_folder and flags.among("query") and not flags.among("target_dir"):
        raise UsageError("--query needs --target-dir.")
    if to_folder and flags.among("last_value") and flags["delete_target_dir"]:
        raise UsageError(
            "--last-value and --delete-target-dir cannot be used together: the rows below that "
            "value would be gone. Leave out --last-value to import every row afresh."
        )
    _refuse_what_sqoop_ignores(flags)
    if flags["merge_key"] and (other := flags.among("append", *["delete_target_dir"] * to_folder)):
        note(f"--merge-key has no effect with {other[0]}, as in Sqoop.")


def names_hive_table(flags: Flags) -> bool:
    """Whether the command loads or reads a Hive table, and not a folder."""
    return bool(flags.among("hive_import", "hcatalog_table"))


def _refuse_what_sqoop_ignores(flags: Flags) -> None:
    """To follow such a flag would change Sqoop's result, and to ignore it would surprise."""

    def refuse(flag: str, beside: str, otherwise: str) -> None:
        raise UsageError(
            f"Sqoop ignores {flag} beside {beside}. Leave out {flag} for the same result, or "
            f"{otherwise}."
        )

    if flags["incremental"] == "append" and mode(flags) == "merge":
        refuse("--merge-key", "--incremental append", "merge with --incremental lastmodified")
    if flags["query"] and flags.among("where"):
        refuse("--where", "--query", "put the condition in the query")
    if flags["mysql_delimiters"]:
        for name in DELIMITERS:
            if flags[name] not in (None, MYSQL_DELIMITERS.get(name)):
                otherwise = "give each delimiter by its own flag, without --mysql-delimiters"
                refuse(flags.among(name)[0], "--mysql-delimiters", otherwise)


def login(flags: Flags) -> dict[str, Any]:
    """Return the arguments that go with the URL. This may ask for the password."""
    password = flags["password"]
    if flags["ask_password"]:
        password = click.prompt("Password", "", hide_input=True, show_default=False, err=True)
    elif flags["password_file"] is not None:
        password = read_password(qualify(flags["password_file"]))
    elif password is not None:
        note("other users can see --password in the process list. Prefer -P or --password-file.")
    return given(
        user=flags["username"],
        password=password,
        driver=flags["driver"],
        jars=comma_list(flags["libjars"]),
    )


def qualify(path: str) -> str:
    """Return a full URL. As in Sqoop, a path without a scheme lies in Hadoop's fs.defaultFS."""
    from etl.storage import resolve
    from etl.storage.hdfs.settings import default_fs, home_folder

    if not path:
        raise UsageError("A path is empty. Is a shell variable not set?")
    if re.match(r"(?is)s3a?://[^/]*:.*@", path):  # The full URL would lack them.
        raise UsageError(
            "An S3 URL holds keys. Put them in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
    if not _SCHEME.match(path) and (filesystem := default_fs()):
        path = filesystem + (path if path.startswith("/") else f"{home_folder()}/{path}")
    store, name = resolve(path)
    url = store.url(name)
    return url if _SCHEME.match(url) else f"file://{url}"


def mode(flags: Flags) -> "Mode":
    """Say what becomes of an existing output."""
    if flags["delete_target_dir"]:
        return "overwrite"
    if flags["merge_key"] and not flags["append"]:
        return "merge"
    return "append" if flags["append"] or flags["incremental"] == "append" else "error"


def compression(flags: Flags, kind: str | None = None) -> str | None:
    """Return the writer's `compression` argument, for the flags' format or another `kind`."""
    own = "Parquet" if flags["as_parquetfile"] else "Avro" if flags["as_avrodatafile"] else "text"
    kind = kind or own
    known = _CODECS_OF[kind]
    if (codec := flags["compression_codec"]) is None:
        return known[0] if flags["compress"] or kind == "Parquet" else None
    name = codec.rpartition(".")[2].lower().removesuffix("codec")
    name = _CODECS.get(name, name)
    if name not in (*known, "none"):
        raise UsageError(
            f"--compression-codec {codec} is not supported for {kind}. "
            f"Choose from: {', '.join(known)}."
        )
    return name


def text_style(flags: Flags) -> "etl.SqoopText | None":
    """Return Sqoop's text options, or None if the output is not Sqoop's text."""
    if other := flags.among("as_parquetfile", "as_avrodatafile", "as_csvfile"):
        for flag in flags.among("hive_drop_import_delims", "hive_delims_replacement"):
            note(f"{flag} does not apply to {other[0]}, which keeps every character.")
        unused = flags.among(*_TEXT_FLAGS, "mysql_delimiters")
        if unused and flags["as_csvfile"]:
            raise UsageError(f"{unused[0]} does not apply to --as-csvfile, which is standard CSV.")
        for flag in unused:
            note(f"{flag} does not apply to {other[0]}.")
        return None
    options: dict[str, Any] = dict(MYSQL_DELIMITERS) if flags["mysql_delimiters"] else {}
    options |= given(**{name: flags[name] for name in _TEXT_FLAGS})
    for name in ("enclosed_by", "optionally_enclosed_by", "escaped_by"):
        if options.get(name) == "\0":  # Sqoop's way to say "none".
            del options[name]
    replacement = "" if flags["hive_drop_import_delims"] else flags["hive_delims_replacement"]
    return etl.SqoopText(
        **options, hive_delims_replacement=replacement, multiline=not flags["hive_ddl"]
    )
