"""A result as figures and a timeline."""

import statistics
from collections import defaultdict
from collections.abc import Sequence

from etl.counters import BYTES_READ, MAP_INPUT_RECORDS, changes_in_words, changes_of, input_notes
from etl.display import svg
from etl.display.card import Card, Grid, ends, size
from etl.errors import plural
from etl.result import Result, TaskRun

_WORKERS = 16
_LANES = 4
_BOXES = 400
_STRAGGLERS = 20
_LEFT = 150


def result_card(result: Result) -> Card:
    written = f"{size(result.bytes)} in {plural(len(result.files), 'file')}, "
    line = f"{written if result.files else ''}{result.seconds:.2f} s"
    if result.seconds:
        # What was read tells the speed of a job that keeps few of its rows.
        rows = result.counters.get(MAP_INPUT_RECORDS) or result.rows
        moved = result.counters.get(BYTES_READ) or result.bytes
        byte_rate = f", {size(moved / result.seconds)}/s" if moved else ""
        line += f" ({rows / result.seconds:,.0f} rows/s{byte_rate})"
    lines = [line, *input_notes(result.counters)]
    if changes := changes_of(result.counters):
        lines.append(f"Merged: {', '.join(changes_in_words(changes)) or 'no row changed'}")
    if result.consistency:
        lines.append(f"Consistency: {result.consistency}")
    if result.rejected:
        lines.append(f"Rejected records are in {result.rejected}")
    slow = _stragglers(result.tasks)
    if slow:
        took = slow[0].stop - slow[0].start
        lines.append(f"Straggler: {took:.2f} s on {slow[0].worker} for {slow[0].label}")
    files = [] if result.files == [result.path] else ends(result.files, 8)
    names = [[name.removeprefix(f"{result.path}/")] if name else None for name in files]
    grids = [
        Grid(["counter", "value"], ends(sorted(result.counters.items()), 40)),
        Grid(["file"], names),
    ]
    pictures = [_timeline(result.tasks, slow)] if result.tasks else []
    title = f"{plural(result.rows, 'row')} in {result.path}"
    return Card(title, lines, pictures, [grid for grid in grids if grid.rows])


def _stragglers(tasks: Sequence[TaskRun]) -> list[TaskRun]:
    """List, slowest first, tasks that took thrice their stage's median and held the job up."""
    by_stage = defaultdict(list)
    for task in tasks:
        by_stage[task.stage].append(task.stop - task.start)
    span = max((t.stop for t in tasks), default=0) - min((t.start for t in tasks), default=0)
    limits = {k: max(3 * statistics.median(v), span / 10, 0.5) for k, v in by_stage.items()}
    slow = [task for task in tasks if task.stop - task.start > limits[task.stage]]
    return sorted(slow, key=lambda task: task.start - task.stop)[:_STRAGGLERS]


def _timeline(tasks: Sequence[TaskRun], slow: Sequence[TaskRun]) -> str:
    """Draw each worker's tasks against time. Of many workers, those that ended last."""
    begin = min(task.start for task in tasks)
    span = max(task.stop for task in tasks) - begin or 1.0
    scale = (svg.WIDTH - _LEFT) / span
    by_worker = defaultdict(list)
    for task in sorted(tasks, key=lambda task: task.start):
        by_worker[task.worker].append(task)
    late = {task.worker for task in slow}
    shown = sorted(by_worker, key=lambda w: (w in late, max(t.stop for t in by_worker[w])))
    stages = dict.fromkeys(task.stage for task in tasks)
    colours = dict(zip(stages, svg.PALETTE, strict=False))
    shapes, y = [], 0
    for worker in sorted(shown[-_WORKERS:]):
        shapes.append(svg.label(0, y + 10, worker.rpartition("://")[2], most=24))
        for lane in _lanes(by_worker[worker]):
            # Of very many tasks, a lane draws some, each stretched over those left out.
            each = 1 + len(tasks) // _BOXES
            for i in range(0, len(lane), each):
                first, last = lane[i], lane[i : i + each][-1]
                x, width = _LEFT + (first.start - begin) * scale, (last.stop - first.start) * scale
                colour = colours.get(first.stage, svg.PALETTE[-1])
                shapes.append(svg.box(x, y, width - 1, 12, colour, _tip(first) * (each == 1)))
            for task in (task for task in lane if any(task is other for other in slow)):
                x, width = _LEFT + (task.start - begin) * scale, (task.stop - task.start) * scale
                shapes.append(svg.box(x, y, width - 1, 12, svg.ORANGE, _tip(task)))
            y += 14
        y += 4
    shapes += svg.legend(_LEFT, y + 10, colours | ({"straggler": svg.ORANGE} if slow else {}))
    shapes.append(svg.label(svg.WIDTH, y + 10, f"{span:.2f} s", "end"))
    shapes.append(svg.label(0, y + 10, plural(len(tasks), "task")))
    return svg.picture(y + 14, "When each worker ran its tasks", shapes)


def _lanes(tasks: Sequence[TaskRun]) -> list[list[TaskRun]]:
    """Deal a worker's tasks into a lane for each of its threads."""
    lanes: list[list[TaskRun]] = []
    for task in tasks:
        free = min(lanes, key=lambda lane: lane[-1].stop, default=None)
        if free is None or (free[-1].stop > task.start and len(lanes) < _LANES):
            lanes.append([task])
        else:
            free.append(task)
    return lanes


def _tip(task: TaskRun) -> str:
    return f"{task.stop - task.start:.2f} s, {plural(task.rows, 'row')}: {task.label[-80:]}"
