"""What a plan says of the choices that were made, and of the options that would change them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from etl.formats.csv import numbers
from etl.formats.csv.conversion import Conversion, Locale, options_for, spell_options
from etl.formats.csv.fields import joined_rows, triage
from etl.formats.csv.inference import DAY_OR_MONTH, decide, observe
from etl.formats.csv.records import Block
from etl.formats.csv.structure import Structure
from etl.source import Guess
from etl.values.strings import matches


def on_structure(structure: Structure, opening: str | None = None) -> list[str]:
    """Say how a file is laid out. An `opening` stands in place of the words on its delimiter."""
    opening = opening or f"The delimiter is {structure.syntax.delimiter.decode()!r}"
    header = "the names are in a header" if structure.header else "there is no header"
    titles, subheader = structure.title_rows, structure.subheader_rows
    extras = {
        f"{titles} row(s) above the table are passed over.": titles,
        f"{subheader} row(s) below the header are passed over.": subheader,
        "A space after a delimiter is dropped.": structure.syntax.padded,
        "Each row ends with a delimiter.": structure.trailing,
        "The format is Informix UNLOAD: quotes are ordinary characters.": structure.unload,
        'Rows of bare delimiters are left out (see empty_rows="keep").': structure.skip_empty,
    }
    first = f"{opening}, and {header}."
    return [first, *(note for note, applies in extras.items() if applies)]


def on_records(block: Block, structure: Structure, empty_rows: str | None) -> Iterator[str]:
    """Point out records that another option would read otherwise."""
    if joined_rows(block, structure):
        yield (
            "Quotes joined lines that would be whole rows without them. Pass quote=None if a "
            "quote is an ordinary character."
        )
    bare = structure.syntax.delimiter * (len(structure.names) - 1)
    if empty_rows is None and not structure.skip_empty and bare in block.data:
        skipping = replace(structure, skip_empty=bool(bare))
        if triage(block, skipping).empty_rows:
            yield 'Rows of bare delimiters are read as NULLs (see empty_rows="skip").'


def on_types(conversions: Mapping[str, Conversion], guess: Guess) -> Iterator[str]:
    """List the inferred types, and what a reader of the plan should know about them."""
    if conversions:
        types = ", ".join(f"{name} {each.type}" for name, each in conversions.items())
        yield f"Inferred{' from a sample, provisional' if Guess.TYPES in guess else ''}: {types}."
    for name, conversion in conversions.items():
        column = f'Column "{name}"'
        if conversion.doubt == DAY_OR_MONTH:
            yield (
                f"{column} stays text: day and month cannot be told apart. "
                "Pass dayfirst=True or dayfirst=False."
            )
        elif conversion.doubt and conversion.spelling is None:
            yield (
                f"{column} stays text: its marks may or may not separate thousands. "
                'Pass decimal="." or decimal=",".'
            )
        elif conversion.spelling in numbers.GROUPED:
            yield f"{column} has marks between thousands."
        elif conversion.spelling in ("comma", "point or comma"):
            yield f"{column} has decimal commas."
        elif conversion.spelling in ("day first", "month first"):
            yield f"{column} has dates with the {conversion.spelling}."


def on_text(name: str, values: pa.Array, locale: Locale) -> str | None:
    """Name the options that would give a text column a type, or a value that stands in the way."""
    present = locale.tidy(values).drop_null()
    for value in present[:20].unique().to_pylist():
        if options := options_for(value[:100], locale):
            better = replace(locale, options=replace(locale.options, **options))
            conversion = decide({name: observe(values, better)}, locale.delimiter)[name]
            if conversion.spelling or conversion.doubt:
                advice = spell_options(options)
                more = (
                    "dayfirst=True or False"
                    if conversion.doubt == DAY_OR_MONTH
                    else 'decimal="." or ","'
                )
                advice += f" and {more}" * (conversion.spelling is None)
                advice += ". That takes the last number for the year" * ("earliest_year" in options)
                return (
                    f'Column "{name}" stays text. To read values such as "{value}", pass {advice}.'
                )
            break
    numeric = matches(present, numbers.NOTATIONS[locale.notations[-1]])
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
