"""Run a command, and print its wall time, CPU time and peak memory as JSON.

This is a small process of its own because Linux starts a child's peak memory at its parent's.
"""

import json
import resource
import subprocess
import sys
import threading
import time
from contextlib import suppress

import psutil

SAMPLE_SECONDS = 0.2


def measure(command: list[str]) -> dict[str, float]:
    """The kernel's figures are exact for one process; samples add up workers and JVMs."""
    cpu: dict[psutil.Process, float] = {}
    peak = 0
    ended = threading.Event()

    def sample() -> None:
        nonlocal peak
        while not ended.wait(SAMPLE_SECONDS):
            resident = 0
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    resident += process.memory_info().rss
                    cpu[process] = sum(process.cpu_times()[:2])
            peak = max(peak, resident)

    sampler = threading.Thread(target=sample, daemon=True)
    sampler.start()
    start = time.perf_counter()
    status = subprocess.run(command, stdout=sys.stderr).returncode
    seconds = time.perf_counter() - start
    ended.set()
    sampler.join()
    psutil.wait_procs(cpu, timeout=10)  # Spark's JVM outlives its Python by a moment.
    if status:
        sys.exit(f"It ended with status {status}.")
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return {
        "seconds": round(seconds, 3),
        "cpu_seconds": round(max(usage.ru_utime + usage.ru_stime, sum(cpu.values())), 3),
        "peak_mb": round(max(usage.ru_maxrss * 1024, peak) / 1e6),
    }


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1:])))
