"""A plan as a table and a picture."""

import itertools
import math
import os
from collections.abc import Callable, Sequence
from typing import Any

from etl.display import svg
from etl.display.card import Card, Grid, ends, size
from etl.errors import plural
from etl.plan import Plan

_ROWS = 12
_BARS = 120
_FILES = 8
_LEFT = 150
_SKEWED = 1.5


def plan_card(plan: Plan[Any]) -> Card:
    splits, notes = plan.splits, list(plan.notes)
    shown = ends(range(len(splits)), _ROWS)
    title, pictures = f"Plan: {plural(len(splits), 'split')}", []
    sizes: list[int] = []
    spell: Callable[[int], str] = size
    if _all_have(splits, "path", "start", "length", "hosts"):
        sizes = [split.length for split in splits]
        paths = {split.path for split in splits}
        folder = _shared(list(paths)).rpartition("/")[0]
        title += f" of {plural(len(paths), 'file')}, {size(sum(sizes))}"
        notes = [f"In {folder}/", *notes] if folder else notes
        cut = len(folder) + 1 if folder else 0
        columns: dict[str, Callable[[Any], Any]] = {
            "path": lambda split: split.path[cut:],
            "start": lambda split: split.start,
            "length": lambda split: split.length,
        }
        if any(split.hosts for split in splits):
            columns["hosts"] = lambda split: ", ".join(split.hosts)
        pictures.append(_ranges(splits, cut))
    elif _all_have(splits, "sql", "estimated_rows"):
        if all(split.estimated_rows is not None for split in splits):
            sizes, spell = [split.estimated_rows for split in splits], _rows
            title += f", about {_rows(sum(sizes))}"
        shared = _shared([statement(split) for split in splits]) if splits[1:] else ""
        shared = shared[: max(0, *(shared.rfind(word) for word in ("WHERE ", "LIMIT ")))]
        notes = [*notes, f"Each is: {shared}..."] if shared else notes
        columns = {"rows": lambda s: s.estimated_rows, "sql": lambda s: statement(s)[len(shared) :]}
    else:
        columns = {"split": str}
    if sizes[1:] and (mean := sum(sizes) / len(sizes)):
        notes = [*notes, f"The largest is {spell(max(sizes))}, {max(sizes) / mean:.2f} x the mean."]
        pictures.insert(0, _sizes(sizes, spell))
    rows = [None if i is None else [i, *(f(splits[i]) for f in columns.values())] for i in shown]
    return Card(title, notes, pictures, [Grid(["#", *columns], rows)] if splits else [])


def statement(split: Any) -> str:
    """Return a split's SQL as it may be shown."""
    return str(getattr(split, "outline", None) or split.sql)


def _all_have(splits: Sequence[Any], *names: str) -> bool:
    return bool(splits) and all(hasattr(split, name) for split in splits for name in names)


def _shared(texts: list[str]) -> str:
    return os.path.commonprefix(texts)  # noqa: RUF071 (they are not paths)


def _rows(count: int) -> str:
    return plural(count, "row")


def _sizes(sizes: Sequence[int], spell: Callable[[int], str]) -> str:
    """Draw a bar for each split. Of very many, a bar is the largest among its neighbours."""
    each = math.ceil(len(sizes) / _BARS)
    bars = [max(sizes[i : i + each]) for i in range(0, len(sizes), each)]
    top, mean, height = max(bars), sum(sizes) / len(sizes), 60
    step = (svg.WIDTH - _LEFT) / len(bars)
    shapes = []
    for i, value in enumerate(bars):
        colour = svg.ORANGE if value > _SKEWED * mean else svg.BLUE
        tall, tip = height * value / top, f"split {i * each}: {spell(value)}"
        shapes.append(svg.box(_LEFT + i * step, height - tall, step - 1, tall, colour, tip))
    shapes += [
        svg.rule(_LEFT, svg.WIDTH, height * (1 - mean / top)),
        svg.label(0, 10, f"largest: {spell(top)}"),
        svg.label(0, 26, f"mean: {spell(round(mean))}"),
        svg.label(0, height, "size of each split" if each == 1 else f"largest of each {each}"),
    ]
    return svg.picture(height + 4, "The size of each split", shapes)


def _ranges(splits: Sequence[Any], cut: int) -> str:
    """Draw the first files as strips of byte ranges, each striped with its hosts."""
    by_file = itertools.groupby(splits, lambda split: split.path)
    files = [list(each) for _, each in itertools.islice(by_file, _FILES)]
    files = [each[:: math.ceil(len(each) * len(files) / _BARS / 2)] + each[-1:] for each in files]
    hosts = sorted({host for each in files for split in each for host in split.hosts})
    colours = dict(zip(hosts, svg.PALETTE[:-1], strict=False))
    scale = (svg.WIDTH - _LEFT) / max(1, *(each[-1].start + each[-1].length for each in files))
    shapes = []
    for row, each in enumerate(files):
        y = row * 20
        shapes.append(svg.label(0, y + 12, each[0].path[cut:], most=24))
        stops = [*(split.start for split in each[1:]), each[-1].start + each[-1].length]
        for split, stop in zip(each, stops, strict=True):
            if stop > split.start or not split.length:
                x, width = _LEFT + split.start * scale, (stop - split.start) * scale - 1
                fills = [colours.get(host, svg.PALETTE[-1]) for host in sorted(split.hosts)[:3]]
                tall, tip = 16 / max(1, len(fills)), f"bytes {split.start:,} to {stop:,}"
                for i, fill in enumerate(fills or [svg.BLUE]):
                    shapes.append(svg.box(x, y + i * tall, width, tall, fill, tip))
    height = len(files) * 20
    if hosts:
        others = {"others": svg.PALETTE[-1]} if len(hosts) > len(colours) else {}
        shapes += svg.legend(_LEFT, height := height + 12, colours | others)
    return svg.picture(height + 4, "The byte ranges of each file, and their hosts", shapes)
