"""What the benchmarks at scale share: small workers, peak memory, and a process for each case."""

import argparse
import contextlib
import logging
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any


def expect(holds: bool, what: str) -> None:
    if not holds:
        sys.exit(f"Wrong answer: expected that {what}.")


def peak_megabytes() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak >> (20 if sys.platform == "darwin" else 10)


@contextlib.contextmanager
def measured(on_cluster: bool) -> Iterator[None]:
    """Time a job, on threads or on two workers of 1 GB, and print the peak memory."""
    with contextlib.ExitStack() as stack:
        client: Any = None
        if on_cluster:
            from distributed import Client, LocalCluster

            cluster = LocalCluster(
                n_workers=2,
                threads_per_worker=1,
                memory_limit="1GB",
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                silence_logs=logging.ERROR,
            )
            client = stack.enter_context(Client(stack.enter_context(cluster)))
            workers = set(client.nthreads())

        def of_each(measure: Callable[[], Any]) -> list[Any]:
            return list(client.run(measure).values()) if client else [measure()]

        start, cpu = time.perf_counter(), sum(of_each(time.process_time))
        yield
        seconds, cpu = time.perf_counter() - start, sum(of_each(time.process_time)) - cpu
        peaks = " and ".join(map(str, of_each(peak_megabytes)))
        print(f"  {seconds:.1f} s, {cpu:.1f} s of CPU, peak memory {peaks} MiB", flush=True)
        if client:
            restarted = workers - set(client.nthreads())
            print(f"  {len(restarted)} workers restarted", flush=True)
            expect(not restarted, "no worker was restarted")


def run_cases(module: str, cases: Mapping[str, Callable[[float], None]], scale_one: str) -> None:
    """Run the cases that the command line names, or all, each in a process of its own."""
    parser = argparse.ArgumentParser(description="Run jobs at scale, and check the answers.")
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(cases)}")
    parser.add_argument("--scale", type=float, default=1, help=f"1 is {scale_one}")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(cases):
        parser.error(f"there is no case {unknown.pop()}")
    if len(arguments.cases) == 1:
        print(arguments.cases[0], flush=True)
        cases[arguments.cases[0]](arguments.scale)
        return
    command = [sys.executable, "-m", module, f"--scale={arguments.scale}"]
    sys.exit(max(abs(subprocess.call([*command, case])) for case in arguments.cases or cases))
