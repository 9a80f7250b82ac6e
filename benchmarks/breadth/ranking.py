"""The jobs in order of how far we are behind the best peer."""

from tabulate import tabulate

from benchmarks.breadth.jobs import JOBS
from benchmarks.breadth.race import OURS

CLUSTER_TARGET = 1.2
"""The most that a job may take on a running cluster, as a share of its time on threads."""

HEADERS = ["Job", "Ratio", "Target", "Python, s", "CLI, s", "Best peer, s", "Peak MB", "Cluster"]


def figures(results: dict) -> str:
    """Return the Markdown for one run of the benchmark: a table for each size of input."""
    about = "Seed {seed}, medians of {runs}, on {machine}.".format(**results)
    tables = (
        f"### {int(size) / 1e6:,g} MB\n\n{table(races, targets=int(size) >= 10**9)}"
        for size, races in results["sizes"].items()
    )
    return "\n\n".join([about, *tables])


def table(races: dict[str, dict[str, dict]], *, targets: bool) -> str:
    rows = [_row(name, race, targets) for name, race in races.items()]
    failures = [
        f"- {name}: {contender} failed with {result['failed']}."
        for name, race in races.items()
        for contender, result in race.items()
        if "failed" in result
    ]
    return grid(rows, failures)


def grid(rows: list[list], failures: list[str]) -> str:
    """Lay out rows that have a cell for each of the `HEADERS`, the worst ratio first."""
    rows = sorted(rows, key=lambda row: -(row[1] or 0))
    used = [place for place in range(len(HEADERS)) if any(row[place] for row in rows)]
    headers, *cells = [[row[place] for place in used] for row in (HEADERS, *rows)]
    lines = tabulate(cells, headers, "pipe", floatfmt=".2f")
    return "\n\n".join(filter(None, [lines, "\n".join(failures)]))


def _row(name: str, race: dict[str, dict], targets: bool) -> list:
    job = JOBS[name]
    seconds = {who: result["seconds"] for who, result in race.items() if "seconds" in result}
    ours, cli, cluster = map(seconds.get, OURS)
    peer = min((who for who in seconds if who not in OURS), key=seconds.get, default=None)
    ratio = ours / seconds[peer] if ours and peer else None
    slowdown = cluster / ours if cluster and ours else None
    # A target may be set against one peer, whichever is the best.
    share = ours / seconds[job.against] if ours and job.against in seconds else None
    held = share if job.against else ratio
    verdict = targets and job.target and held and _verdict(job.target, held <= job.target)
    if verdict and job.against:
        verdict += f": {share:.2f} of {job.against}"
    return [
        name + ("" if job.share == 1 else f" ({job.share:.0%} of the size)"),
        ratio,
        verdict or None,
        ours,
        cli,
        peer and f"{seconds[peer]:.2f} {peer}",
        ours and round(race["etl"]["peak_mb"]),
        slowdown and _verdict(slowdown, slowdown <= CLUSTER_TARGET),
    ]


def _verdict(figure: float, is_met: bool) -> str:
    return f"{figure:.2f} {'met' if is_met else '**missed**'}"
