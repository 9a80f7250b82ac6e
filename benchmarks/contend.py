"""The timed process: `python -m benchmarks.contend CASE CONTENDER`."""

import json
import os
import sys

from benchmarks import cases
from benchmarks.case import Job

JOB_VARIABLE = "BENCHMARK_JOB"  # Not an argument, which anyone could read, password and all.

if __name__ == "__main__":
    job = Job(**json.loads(os.environ[JOB_VARIABLE]))
    (contender,) = (each for each in cases.load(sys.argv[1]).contenders if each.name == sys.argv[2])
    if job.scheduler and contender.package in ("dask", "dask-etl"):
        from distributed import Client

        with Client(job.scheduler):
            contender.run(job)
    else:
        contender.run(job)
