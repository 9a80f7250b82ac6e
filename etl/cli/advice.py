"""The library's messages name Python arguments. Say what to type in their place."""

import re

import click

# Arguments whose flags have other names.
_FLAGS = {
    'mode="overwrite"': ["--delete-target-dir", "--overwrite"],
    'mode="append"': ["--append", "--mode append"],
    'mode="merge"': ["--merge-key"],
    "header=True": ["--header"],
    "header=False": ["--no-header"],
    "quote=None": ["--quote ''"],
    "recursive=True": ["--recursive"],
    'on_error="skip"': ["--on-error skip"],
    "dayfirst=": ["--dayfirst or --monthfirst"],
    "null=": ["--null, once for each text"],
    "key=": ["--unique-key"],
    "splits=": ["--num-mappers"],
    "jars=": ["-libjars"],
    "partition_by": ["--partition-by"],
}
# No flag stands for these. --schema names a schema of the database, --escape is the input's
# escape, and --compression is the output's codec.
_PYTHON_ONLY = ("schema=", "on_invalid=", r'escape="\\"', 'compression="gzip"')
_ARGUMENT = re.compile("|".join(map(re.escape, [*_FLAGS, *_PYTHON_ONLY])) + r"|\b[a-z_]+=")


def as_flags(message: str, command: click.Command) -> list[str]:
    """Say which of the command's flags stand for the arguments that a message names."""
    offered = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
    pairs = []
    for argument in dict.fromkeys(_ARGUMENT.findall(message)):
        if argument in _PYTHON_ONLY:
            pairs.append(f"{argument} has no flag, and needs the Python API")
            continue
        flags = _FLAGS.get(argument, ["--" + argument.rstrip("=").replace("_", "-")])
        pairs += [f"{argument} is {each}" for each in flags if re.split("[ ,]", each)[0] in offered]
    return [f"On the command line, {'; '.join(pairs)}."] if pairs else []
