"""An output's history as a table, with a row for each run."""

from etl.display.card import Card, Grid
from etl.errors import plural
from etl.runs import History, PastRun


def history_card(history: History) -> Card:
    rows = [_cells(run) for run in history]
    lines = []
    if len(sources := {row["sources"] for row in rows} - {""}) == 1:  # They need no wide column.
        lines = [f"From {sources.pop()}"]
        rows = [row | {"sources": ""} for row in rows]
    names = [name for name in (rows or [{}])[0] if any(r[name] not in (None, "") for r in rows)]
    grid = Grid(names, [[row[name] for name in names] for row in rows])
    return Card(f"{plural(len(rows), 'run')} of {history.path}", lines, grids=[grid])


def _cells(run: PastRun) -> dict[str, object]:
    marks = run.last_value if isinstance(run.last_value, list) else [run.last_value]
    return {
        "finished (UTC)": f"{run.finished:%Y-%m-%d %H:%M:%S}",
        "mode": "create" if run.mode == "error" else run.mode,  # "error" would read as a failure.
        "read": run.rows_read,
        "written": run.rows,
        "total": run.total_rows,
        "parts": f"+{run.parts_written}" + (f" -{run.parts_removed}" if run.parts_removed else ""),
        "last value": ", ".join(str(mark) for mark in marks if mark is not None),
        "changes": ", ".join(run.changes_in_words()),
        "sources": "" if run.mode == "compact" else "; ".join(run.sources),
    }
