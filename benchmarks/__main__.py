"""Time this package beside other tools, as whole processes, and check that all agree."""

import argparse
import os
import sys
from pathlib import Path

from benchmarks import cases, data, harness, report
from benchmarks.case import OURS, Case
from tests.services import servers
from tests.services.daemon import ServiceError

QUICK_SCALE = 0.02
VARIABLES = {
    "postgres": "ETL_POSTGRES_URL",
    "mariadb": "ETL_MYSQL_URL",
    "mysql8": "ETL_MYSQL8_URL",
    "hdfs": "ETL_HDFS_URL",
}


def parse() -> tuple[argparse.Namespace, list[Case]]:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(cases.NAMES)} (default: all)")
    add(
        "--peers", nargs="*", metavar="NAME", help="who runs beside us (default: all; none: nobody)"
    )
    add("--quick", action="store_true", help=f"scale {QUICK_SCALE}, one run, and no Spark")
    add("--scale", type=float, help="1, the default, is 1 GB of text or 6 million lineitem rows")
    add("--runs", type=int, help="how many runs each median is of (default: 3)")
    add("--scheduler", metavar="ADDRESS", help="run this package and Dask on a Dask cluster")
    add("--results", type=Path, metavar="FILE", help="the JSON file to update")
    add("--prepare", action="store_true", help="make and load the data, and run nothing")
    options = parser.parse_args()

    if unknown := set(options.cases) - set(cases.NAMES):
        parser.error(f"no case {unknown.pop()}; choose from {', '.join(cases.NAMES)}")
    chosen = [cases.load(name) for name in options.cases or cases.NAMES]
    names = {contender.name for case in chosen for contender in case.contenders}
    if unknown := set(options.peers or ()) - names:
        parser.error(f"no peer {unknown.pop()}; choose from {', '.join(sorted(names))}")
    if options.peers is None:
        options.peers = names - {"spark"} if options.quick else names
    if options.scale is None:
        options.scale = QUICK_SCALE if options.quick else 1.0
    if options.runs is None:
        options.runs = 1 if options.quick else 3
    if options.scale <= 0 or options.runs <= 0:
        parser.error("--scale and --runs must be above 0")
    options.results = options.results or (
        data.DATA / "quick.json" if options.quick else report.RESULTS
    )
    return options, chosen


def run(case: Case, options: argparse.Namespace) -> bool:
    """Run one case, and say whether nothing failed."""
    if options.prepare:
        case.prepare(options.scale)
        return True
    print(f"\n{case.name}", flush=True)
    contenders = [each for each in case.contenders if each.name in {OURS, *options.peers}]
    results = harness.compare(case, contenders, options.scale, options.runs, options.scheduler)
    entry = report.record(options.results, case, options.scale, bool(options.scheduler), results)
    print(f"\n{report.table(entry, case.targets)}", flush=True)
    return not any("failed" in result for result in results.values())


def main() -> int:
    options, chosen = parse()
    # A server that the environment names is used as it is.
    needed = {name for case in chosen for name in case.servers if VARIABLES[name] not in os.environ}
    ours = [servers.SERVERS[name] for name in sorted(needed)]
    passed = True
    with servers.borrowed(ours):
        for server in ours:
            os.environ.update(server.environment() if server.running() else {})
        for case in chosen:
            try:
                passed &= run(case, options)
            except data.MissingError as error:
                print(f"Skipped {case.name}: {error}.")
    if not options.prepare:
        picture = options.results.with_suffix(".png")
        report.chart(report.load(options.results), picture)
        print(f"\nSaved {os.path.relpath(options.results)} and {os.path.relpath(picture)}.")
    return 0 if passed else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except ServiceError as error:
        sys.exit(str(error))
