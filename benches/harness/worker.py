"""Takes measurements in a process of its own.

For each job it imports the contender, prints a line, waits for a line, and then prints its result
as JSON. The wait lets several workers start together, and keeps imports out of every figure.
"""

import importlib
import json
import os
import sys

from benches.harness.job import Job


def main() -> None:
    while line := sys.stdin.readline():
        job = Job(**json.loads(line))
        if job.cores:
            os.sched_setaffinity(0, job.cores)
        if job.packages:
            sys.path.insert(0, job.packages)
        contender = importlib.import_module(f"benches.contenders.{job.contender}")
        for lazy in ("numpy", "numpy.random"):
            importlib.import_module(lazy)
        module, function = job.measure.split(".")
        measure = getattr(importlib.import_module(f"benches.measures.{module}"), function)
        print(flush=True)
        sys.stdin.readline()
        print(json.dumps(measure(contender.prepare, job)), flush=True)


if __name__ == "__main__":
    main()
