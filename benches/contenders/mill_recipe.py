"""Any pipeline, given as its recipe."""

import feedmill as fm
from benches.harness.job import Job


def prepare(job: Job) -> fm.Loader:
    loader = fm.Pipeline(job.task).load(threads=job.threads, **job.arguments)
    if job.state is not None:
        loader.load_state_dict(job.state)
    return loader
