"""`--type COLUMN=TYPE`, which is the readers' `schema=` with types as Arrow prints them."""

import re
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    import pyarrow as pa

_USAGE = (
    "Write COLUMN=TYPE, with a type such as string, int64, double, bool, date32, binary, "
    "'decimal(12,2)', 'timestamp[us]' or 'timestamp[us, tz=UTC]'."
)


def _column_type(text: str) -> "tuple[str, pa.DataType]":
    from etl.values.notation import parse_type

    if not (match := re.fullmatch(r"(?s)(.+?)=\s*(\w+(\[[^\[]*\]|\([^(]*\))?)", text)):
        raise ValueError(_USAGE)
    try:
        return match[1], parse_type(match[2])
    except ValueError:
        raise ValueError(_USAGE) from None


def _by_column(
    ctx: click.Context, param: click.Parameter, pairs: "tuple[tuple[str, pa.DataType], ...]"
) -> "dict[str, pa.DataType] | None":
    if len(dict(pairs)) < len(set(pairs)):
        raise click.UsageError("--type gives one column two types.", ctx)
    return dict(pairs) or None


type_option = click.Option(
    ["--type"],
    metavar="COLUMN=TYPE",
    multiple=True,
    type=_column_type,
    callback=_by_column,
    help="Read a column as this type, such as zip=string. Once for each column.",
)


def from_python(schema: str) -> str | None:
    """Turn advice such as `{"day": pa.timestamp("ns")}` into the flag's value."""
    if not (match := re.fullmatch(r'\{"(.*)": pa\.(\w+?)_?\((.*)\)\}', schema)):
        return None
    column, name, arguments = match.groups()
    if quoted := re.findall(r'"([^"]*)"', arguments):
        return f"{column}={name}[{', tz='.join(quoted)}]"
    return f"{column}={name}({arguments})" if arguments else f"{column}={name}"
