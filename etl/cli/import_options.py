"""What Sqoop's flags mean together, in the library's terms."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

import etl
from etl.cli.common import comma_list, given, note
from etl.errors import UsageError

if TYPE_CHECKING:
    from etl import SqoopText
    from etl.output.target import Mode

_TEXT_FLAGS = (
    "fields_terminated_by",
    "lines_terminated_by",
    "enclosed_by",
    "optionally_enclosed_by",
    "escaped_by",
    "null_string",
    "null_non_string",
)
_EXCLUSIVE = [
    ("password", "ask_password", "password_file"),
    ("table", "query"),
    ("target_dir", "warehouse_dir"),
    ("append", "delete_target_dir", "merge_key"),
    ("last_value", "delete_target_dir"),  # The rows below it would be gone for good.
    ("as_textfile", "as_parquetfile", "as_csvfile"),
    ("hive_drop_import_delims", "hive_delims_replacement"),
    ("enclosed_by", "optionally_enclosed_by"),
    ("as_csvfile", "hive_ddl"),
]
_NEEDS = [
    ("incremental", "check_column"),
    ("check_column", "incremental"),
    ("last_value", "incremental"),
    ("unique_key", "incremental"),
    ("lookback", "incremental"),
    ("query", "target_dir"),
]
_SCHEME = re.compile(r"[a-zA-Z][\w+.-]*:/")
_CODECS = {"bzip2": "bz2", "zstandard": "zstd", "uncompressed": "none"}


@dataclass(frozen=True, repr=False)
class Flags:
    """The flags of one command, which may hold a password. One that is not set is None."""

    values: dict[str, Any]

    def __getitem__(self, name: str) -> Any:
        value = self.values.get(name)
        return None if value is False else value

    def among(self, *names: str) -> list[str]:
        """Return those of the flags that are set, as they are typed."""
        typed = {name: "--" + name.replace("_", "-") for name in names} | {"ask_password": "-P"}
        return [typed[name] for name in names if self[name] is not None]


def check(flags: Flags) -> None:
    """Refuse flags that contradict each other, or lack their partner."""
    for names in _EXCLUSIVE:
        if len(both := flags.among(*names)) > 1:
            raise UsageError(f"{both[0]} and {both[1]} cannot be used together.")
    for name, partner in _NEEDS:
        if flags.among(name) and not flags.among(partner):
            raise UsageError(f"{flags.among(name)[0]} needs --{partner.replace('_', '-')}.")
    if not flags["hive_ddl"]:
        for flag in flags.among("hive_table", "hive_database"):
            note(f"{flag} has an effect only with --hive-ddl.")


def login(flags: Flags) -> dict[str, Any]:
    """Return the arguments that go with the URL. This may ask for the password."""
    password = flags["password"]
    if flags["ask_password"]:
        password = click.prompt("Password", "", hide_input=True, show_default=False, err=True)
    elif flags["password_file"] is not None:
        password = _read_password(flags["password_file"])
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
    from etl.storage import default_fs, home_folder, resolve

    if not path:
        raise UsageError("A path is empty. Is a shell variable not set?")
    if not _SCHEME.match(path) and (filesystem := default_fs()):
        path = filesystem + (path if path.startswith("/") else f"{home_folder()}/{path}")
    store, name = resolve(path)
    url = store.url(name)
    return url if _SCHEME.match(url) else f"file://{url}"


def _read_password(path: str) -> str:
    from etl.storage import resolve

    store, name = resolve(qualify(path))
    with store.open(name) as stream:
        content = stream.read(1 << 16)
    try:
        return content.decode().removesuffix("\n").removesuffix("\r")
    except UnicodeDecodeError:
        raise UsageError(f"The password file {path} is not UTF-8 text.") from None


def mode(flags: Flags) -> "Mode":
    """Say what becomes of an existing output."""
    if flags["merge_key"]:
        return "merge"
    if flags["delete_target_dir"]:
        return "overwrite"
    return "append" if flags["append"] or flags["incremental"] == "append" else "error"


def compression(flags: Flags) -> dict[str, Any]:
    """Return the writer's `compression` argument, unless its default holds."""
    parquet = flags["as_parquetfile"]
    if (codec := flags["compression_codec"]) is None:
        return {"compression": "gzip"} if flags["compress"] and not parquet else {}
    name = codec.rpartition(".")[2].lower().removesuffix("codec")
    name = _CODECS.get(name, name)
    known = ("gzip", "zstd", *(("snappy", "lz4") if parquet else ("bz2",)))
    if name not in (*known, "none"):
        other = "" if parquet else "; or snappy with --as-parquetfile"
        raise UsageError(
            f"--compression-codec {codec} is not supported for {'Parquet' if parquet else 'text'}. "
            f"Choose from: {', '.join(known)}{other}."
        )
    return {"compression": name}


def text_style(flags: Flags) -> "SqoopText | None":
    """Return Sqoop's text options, or None if the output is not Sqoop's text."""
    if other := flags.among("as_parquetfile", "as_csvfile"):
        for flag in flags.among("hive_drop_import_delims", "hive_delims_replacement"):
            note(f"{flag} does not apply to {other[0]}, which keeps every character.")
        unused = flags.among(*_TEXT_FLAGS, "mysql_delimiters")
        if unused and flags["as_csvfile"]:
            raise UsageError(f"{unused[0]} does not apply to --as-csvfile, which is standard CSV.")
        for flag in unused:
            note(f"{flag} does not apply to --as-parquetfile.")
        return None
    options: dict[str, Any] = {}
    if flags["mysql_delimiters"]:
        options = {"escaped_by": "\\"}
        if not flags["enclosed_by"]:
            options["optionally_enclosed_by"] = "'"
    options |= given(**{name: flags[name] for name in _TEXT_FLAGS})
    for name in ("enclosed_by", "optionally_enclosed_by", "escaped_by"):
        if options.get(name) == "\0":  # Sqoop's way to say "none".
            del options[name]
    replacement = "" if flags["hive_drop_import_delims"] else flags["hive_delims_replacement"]
    return etl.SqoopText(
        **options, hive_delims_replacement=replacement, multiline=not flags["hive_ddl"]
    )
