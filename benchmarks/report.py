"""The results file, and its tables and chart.

`python -m benchmarks.report` rewrites the figures in docs/benchmarks.md, and the chart, from
benchmarks/results.json.
"""

import json
import os
import platform
import re
from pathlib import Path

import psutil
from tabulate import tabulate

from benchmarks import cases, data
from benchmarks.case import OURS, Case, Target

RESULTS = data.ROOT / "benchmarks/results.json"
PAGE = data.ROOT / "docs/benchmarks.md"
GROWTH = 10


def load(path: Path) -> list[dict]:
    return json.loads(path.read_text())["cases"] if path.exists() else []


def record(path: Path, case: Case, scale: float, scheduler: bool, results: dict) -> dict:
    """Save a case's results in place of its earlier ones, since only one run is a comparison."""
    entry = {"case": case.name, "title": case.title, "scale": scale, "machine": machine()}
    entry |= {"on_scheduler": scheduler, "contenders": results}
    others = [old for old in load(path) if (old["case"], old["scale"]) != (case.name, scale)]
    order = {name: place for place, name in enumerate(cases.NAMES)}
    entries = sorted([*others, entry], key=lambda each: (order.get(each["case"], 0), each["scale"]))
    path.parent.mkdir(exist_ok=True)
    # A contender to a line: five spaces are the depth of its figures.
    path.write_text(
        re.sub(r"\n {5,}|\n {4}(?=})", "", json.dumps({"cases": entries}, indent=1)) + "\n"
    )
    return entry


def table(entry: dict, targets: tuple[Target, ...]) -> str:
    measured = _measured(entry)
    rows = []
    for name, result in sorted(measured.items(), key=lambda pair: pair[1]["seconds"]):
        ratio = result["seconds"] / measured[OURS]["seconds"] if OURS in measured else None
        times = [run["seconds"] for run in result["runs"]]
        spread = f"{min(times):.2f} to {max(times):.2f} ({len(times)})"
        figures = [
            result["seconds"],
            ratio,
            spread,
            result["cpu_seconds"],
            round(result["peak_mb"]),
        ]
        rows.append([name, result["version"], *figures])
    headers = ["", "Version", "Seconds", "Times ours", "Range (runs)", "CPU seconds", "Peak MB"]
    notes = [
        f"- {name} {outcome}: {result[outcome]}."
        for name, result in entry["contenders"].items()
        for outcome in ("skipped", "failed")
        if outcome in result
    ]
    if entry["scale"] == 1 and OURS in measured:
        notes += filter(None, (_verdict(target, measured) for target in targets))
    grid = tabulate(rows, headers, "pipe", floatfmt=".2f", disable_numparse=[1] if rows else True)
    return "\n\n".join(filter(None, [f"### {_title(entry)}", grid, "\n".join(notes)]))


def chart(entries: list[dict], path: Path) -> None:
    from matplotlib.figure import Figure

    shown = [entry for entry in _largest(entries) if _measured(entry)]
    if not shown:
        return
    heights = [len(_measured(entry)) + 1 for entry in shown]
    figure = Figure(figsize=(8, 0.3 * sum(heights) + 0.4), layout="constrained")
    panels = figure.subplots(len(shown), squeeze=False, height_ratios=heights)[:, 0]
    for axes, entry in zip(panels, shown, strict=True):
        seconds = {name: result["seconds"] for name, result in _measured(entry).items()}
        names = sorted(seconds, key=seconds.get, reverse=True)
        colours = [
            "#1f6fb2" if name == OURS else "#9cc3e4" if name.startswith(OURS) else "#b0b0b0"
            for name in names
        ]
        bars = axes.barh(names, [seconds[name] for name in names], color=colours)
        axes.bar_label(bars, fmt="%.2f s", padding=3)
        axes.set_title(_title(entry), loc="left", fontsize=11, fontweight="bold")
        axes.set_xticks([])
        axes.margins(x=0.12)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, dpi=110, metadata={"Software": None})


def figures(entries: list[dict]) -> str:
    """Return the Markdown for the docs: each case at its largest scale, and its growth."""
    if not entries:
        return "Nothing has been measured yet."
    sections = [_machines(entries), "![Seconds for each case](../benchmarks/results.png)"]
    sections += [table(entry, cases.load(entry["case"]).targets) for entry in _largest(entries)]
    ours = {(each["case"], each["scale"]): _measured(each).get(OURS) for each in entries}
    growth = [
        [
            name,
            f"{scale / GROWTH:g} to {scale:g}",
            *(big[m] / small[m] for m in ("seconds", "peak_mb")),
        ]
        for (name, scale), big in ours.items()
        if big and (small := ours.get((name, round(scale / GROWTH, 9))))
    ]
    if growth:
        headers = ["Case", "Scale", "Times the time", "Times the memory"]
        sections += ["### Ten times the input", tabulate(growth, headers, "pipe", floatfmt=".2f")]
    return "\n\n".join(sections)


def _machines(entries: list[dict]) -> str:
    """Name the first case's machine, and the cases that ran on each other one."""
    ran: dict[str, list[str]] = {}
    for entry in _largest(entries):
        ran.setdefault(entry["machine"], []).append(f"`{entry['case']}`")
    first, *others = ran
    exceptions = "".join(f"; {', '.join(ran[other])} on {other}" for other in others)
    return f"Measured on {first}{exceptions}."


def _verdict(target: Target, measured: dict[str, dict]) -> str | None:
    rivals = {name: measured[name][target.measure] for name in target.peers if name in measured}
    if not rivals:
        return None
    best = min(rivals, key=rivals.get)
    ratio = measured[OURS][target.measure] / rivals[best]
    what = "time" if target.measure == "seconds" else "memory"
    outcome = "met" if ratio <= target.ratio else "**missed**"
    return (
        f"- Target {outcome}: {ratio:.2f} of {best}'s {what}, against at most {target.ratio:.2f}."
    )


def _title(entry: dict) -> str:
    return entry["title"] + ("" if entry["scale"] == 1 else f", at scale {entry['scale']:g}")


def _measured(entry: dict) -> dict[str, dict]:
    return {name: result for name, result in entry["contenders"].items() if "seconds" in result}


def _largest(entries: list[dict]) -> list[dict]:
    return list({entry["case"]: entry for entry in entries}.values())


def machine() -> str:
    # A virtual machine may give processors of several generations one name.
    about = r"cpu family\s*: (\d+)\nmodel\s*: (\d+)\nmodel name\s*: (.*)"
    model = re.search(about, Path("/proc/cpuinfo").read_text())
    cores, memory = len(os.sched_getaffinity(0)), psutil.virtual_memory().total / 2**30
    processor = model.expand(r"\3 (family \1, model \2)") if model else platform.machine()
    return f"{cores} cores of {processor}, {memory:.0f} GiB, Python {platform.python_version()}"


def publish(section: str, markdown: str) -> None:
    """Replace a marked section of the page."""
    start, end = f"<!-- {section} -->", f"<!-- end of {section} -->"
    before, _, rest = PAGE.read_text().partition(start)
    PAGE.write_text(f"{before}{start}\n\n{markdown}\n\n{end}{rest.partition(end)[2]}")


if __name__ == "__main__":
    publish("figures", figures(load(RESULTS)))
    chart(load(RESULTS), RESULTS.with_suffix(".png"))
