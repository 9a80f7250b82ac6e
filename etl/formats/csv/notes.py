"""What a plan says of the choices that were made, and of the options that would change them."""

import dataclasses
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from etl.formats.csv import numbers
from etl.formats.csv.dialect import Dialect
from etl.formats.csv.fields import joined_rows, sift
from etl.formats.csv.inference import DAY_OR_MONTH, decide, observe
from etl.formats.csv.records import Block
from etl.formats.csv.values import Reading, Style, options_for, spell_options
from etl.values.strings import matches


def on_layout(dialect: Dialect) -> list[str]:
    """Say how a file is laid out."""
    delimiter = dialect.syntax.delimiter.decode()
    header = "the names are in a header" if dialect.header else "there is no header"
    titles, subheader = dialect.title_rows, dialect.subheader_rows
    extras = {
        f"{titles} row(s) above the table are passed over.": titles,
        f"{subheader} row(s) below the header are passed over.": subheader,
        "A space after a delimiter is dropped.": dialect.syntax.padded,
        "Each row ends with a delimiter.": dialect.trailing,
        "The format is Informix UNLOAD: quotes are ordinary characters.": dialect.unload,
        'Rows of bare delimiters are left out (see empty_rows="keep").': dialect.skip_empty,
    }
    first = f"The delimiter is {delimiter!r}, and {header}."
    return [first, *(note for note, applies in extras.items() if applies)]


def on_records(block: Block, dialect: Dialect, empty_rows: str | None) -> Iterator[str]:
    """Point out records that another option would read otherwise."""
    if joined_rows(block, dialect):
        yield (
            "Quotes joined lines that would be whole rows without them. Pass quote=None if a "
            "quote is an ordinary character."
        )
    bare = dialect.syntax.delimiter * (len(dialect.names) - 1)
    if empty_rows is None and not dialect.skip_empty and bare in block.data:
        skipping = dataclasses.replace(dialect, skip_empty=bool(bare))
        if sift(block, skipping).empty_rows:
            yield 'Rows of bare delimiters are read as NULLs (see empty_rows="skip").'


def on_reading(name: str, reading: Reading) -> str | None:
    """Say what a reader of the plan should know about an inferred column."""
    column = f'Column "{name}"'
    if reading.doubt == DAY_OR_MONTH:
        return (
            f"{column} stays text: day and month cannot be told apart. "
            "Pass dayfirst=True or dayfirst=False."
        )
    if reading.doubt and reading.spelling is None:
        return (
            f"{column} stays text: its marks may or may not separate thousands. "
            'Pass decimal="." or decimal=",".'
        )
    if reading.spelling in numbers.GROUPED:
        return f"{column} has marks between thousands."
    if reading.spelling in ("comma", "point or comma"):
        return f"{column} has decimal commas."
    if reading.spelling in ("day first", "month first"):
        return f"{column} has dates with the {reading.spelling}."
    return None


def on_text(name: str, values: pa.Array, style: Style) -> str | None:
    """Name the options that would give a text column a type, or a value that stands in the way."""
    present = style.tidy(values).drop_null()
    for value in present[:20].unique().to_pylist():
        if options := options_for(value[:100], style):
            better = dataclasses.replace(
                style, options=dataclasses.replace(style.options, **options)
            )
            reading = decide({name: observe(values, better)}, style.delimiter)[name]
            if reading.spelling or reading.doubt:
                advice = spell_options(options)
                more = (
                    "dayfirst=True or False"
                    if reading.doubt == DAY_OR_MONTH
                    else 'decimal="." or ","'
                )
                advice += f" and {more}" * (reading.spelling is None)
                advice += ". That takes the last number for the year" * ("earliest_year" in options)
                return (
                    f'Column "{name}" stays text. To read values such as "{value}", pass {advice}.'
                )
            break
    numeric = matches(present, numbers.NOTATIONS[style.notations[-1]])
    if not 0 < numeric.false_count <= numeric.true_count:
        return None
    example = present.filter(pc.invert(numeric))[0].as_py()[:40]
    advice = "decimal=" if "," in example else "null="
    if numeric[0].as_py() is False:
        advice += ", skip_after_header="
    if numeric[:-1].false_count == 0:
        advice += ", skip_footer="
    return (
        f'Column "{name}" is text because of values such as "{example}". See {advice} or schema=.'
    )
