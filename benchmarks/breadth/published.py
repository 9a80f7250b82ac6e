"""Put the figures of some jobs among the published ones, which stay as they are."""

import re

from benchmarks.breadth import ranking

_SECTION = re.compile(r"<!-- breadth -->\n+(.*?)\n+<!-- end of breadth -->", re.DOTALL)
_APART = re.compile(r"Measured apart \((.*?)\): (.*)")


def section(page: str) -> str:
    return _SECTION.search(page)[1]


def seed(page: str) -> int:
    """Return the seed of the published figures. Those of another would be of another table."""
    return int(re.match(r"Seed (\d+)", section(page))[1])


def merged(old: str, new: str) -> str:
    """Replace or add the rows and failures of the jobs that `new` has. Both are from `figures`."""
    (head, tables), (about, fresh) = _parsed(old), _parsed(new)
    for size, (rows, failures) in fresh.items():
        kept, failed = tables.get(size, ({}, []))
        failed = [line for line in failed if line[2:].partition(": ")[0] not in rows]
        tables[size] = kept | rows, failed + failures
    jobs = sorted({name for rows, _ in fresh.values() for name in rows})
    first, *notes = head.split("\n\n")
    apart = [_APART.fullmatch(note).groups() for note in notes]
    apart = [([job for job in names.split("; ") if job not in jobs], how) for names, how in apart]
    apart += [(jobs, about)] if about != first else []
    notes = [f"Measured apart ({'; '.join(names)}): {how}" for names, how in apart if names]
    bodies = (
        f"### {size}\n\n{ranking.grid(list(rows.values()), failures)}"
        for size, (rows, failures) in tables.items()
    )
    return "\n\n".join([first, *notes, *bodies])


def _parsed(figures: str) -> tuple[str, dict[str, tuple[dict[str, list], list[str]]]]:
    """Return what comes before the tables, and for each size its rows by job, and its failures."""
    head, *parts = figures.split("\n\n### ")
    tables = {}
    for part in parts:
        size, *lines = part.splitlines()
        grid = [
            [cell.strip() for cell in each.split("|")[1:-1]] for each in lines if "|" in each[:1]
        ]
        cells = [dict(zip(grid[0], row, strict=True)) for row in grid[2:]]
        rows = {
            re.sub(r" \(\d+% of the size\)", "", row["Job"]): [
                _value(row.get(header, "")) for header in ranking.HEADERS
            ]
            for row in cells
        }
        tables[size] = rows, [line for line in lines if line.startswith("- ")]
    return head, tables


def _value(cell: str) -> object:
    if re.fullmatch(r"\d+\.\d+", cell):
        return float(cell)
    return int(cell) if cell.isdigit() else cell or None
