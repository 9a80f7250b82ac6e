"""What to run in place of `--hive-import`.

Sqoop writes to the target folder and then moves the files into Hive's table, so its
`--delete-target-dir` clears only that staging folder. With `--hive-ddl` the folder is the table,
and the same flag would replace its rows.
"""

import re
import shlex

FLAGS = (
    "--hive-import",
    "--hive-overwrite",
    "--create-hive-table",
    "--external-table-dir",
    "--hive-partition-key",
    "--hive-partition-value",
)
# With any of these Sqoop keeps its usual delimiters. Without, it uses Hive's.
_OWN_LAYOUT = {
    "--as-parquetfile",
    "--fields-terminated-by",
    "--lines-terminated-by",
    "--enclosed-by",
    "--optionally-enclosed-by",
    "--escaped-by",
    "--mysql-delimiters",
}
_REFUSAL = "--hive-import is not supported."


def refusal(command: str, flags: list[list[str]]) -> str:
    """Explain how to get the same rows into Hive, run after run."""
    values = {flag: value for flag, *value in flags}
    if values.keys() & {"--hive-partition-key", "--hive-partition-value"}:
        return (
            f"{_REFUSAL} No one command here loads a partition of a Hive table. Import each "
            "partition, without the Hive flags and with the table's delimiters, into a folder of "
            "its own, such as --target-dir /raw/orders/day=2024-01-31. Then add it in Hive with "
            "ALTER TABLE ... ADD PARTITION ... LOCATION."
        )
    if "--hive-overwrite" in values and "--incremental" in values:
        return (
            f"{_REFUSAL} With --hive-overwrite and --incremental, Sqoop's table holds only the "
            "newest rows. To keep them all, leave out --hive-overwrite."
        )
    dropped, added = _changes(values)
    edits = f"leave out {', '.join(sorted(dropped & values.keys()))}; and add {shlex.join(added)}"
    message = (
        f"{_REFUSAL} To write the same rows, and print the statement that makes them a Hive table, "
        f"{edits}. The folder then is the table, so no other import may use it, and rows that Hive "
        "keeps elsewhere are not in it."
    )
    kept = [["-P"] if f[0] == "--password" else f for f in flags if f[0] not in dropped]
    if any(map(_may_hold_secret, kept)):
        return message
    return f"{message}\n\n  {shlex.join(['etl', command, *added, *(w for f in kept for w in f)])}"


def _changes(values: dict[str, list[str]]) -> tuple[set[str], list[str]]:
    """Return the flags to leave out, and the words to add."""
    dropped, added = set(FLAGS), []
    if "--external-table-dir" in values:
        dropped |= {"--target-dir", "--warehouse-dir"}
        added += ["--target-dir", *values["--external-table-dir"]]
    if "--create-hive-table" in values:  # A second run fails.
        dropped |= {"--delete-target-dir", "--append"}
    elif "--hive-overwrite" in values:
        dropped.add("--append")
        added += ["--delete-target-dir"] * ("--delete-target-dir" not in values)
    else:
        dropped.add("--delete-target-dir")
        added += ["--append"] * values.keys().isdisjoint({"--append", "--incremental"})
    if not values.keys() & _OWN_LAYOUT:
        added += ["--fields-terminated-by", r"\001"]
    return dropped, added + ["--hive-ddl"] * ("--hive-ddl" not in values)


def _may_hold_secret(flag: list[str]) -> bool:
    name, value = flag[0], " ".join(flag[1:])
    if name == "--connect":
        return bool(re.search("[@=]", value))
    if name == "-D":
        return not value.startswith("dfs.")
    return name in ("-e", "--query", "--where", "--boundary-query")
