"""Work that no pipeline can avoid: writing a batch's bytes, and decoding its images."""

import zlib
from itertools import repeat
from pathlib import Path

import numpy as np

from benches.harness import memory, passes
from benches.harness.job import Job, Prepare, Result
from benches.measures.pipelines import drain
from benches.workloads.text import Batch

_COPIES = 200


def copy(prepare: Prepare, job: Job) -> Result:
    """Times copies of the pipeline's first batch into arrays that are already in memory."""
    batch = {key: array.copy() for key, array in next(iter(prepare(job))).items()}
    target = {key: array.copy() for key, array in batch.items()}
    passes.settle()

    def copied(source: Batch) -> Batch:
        for key, array in source.items():
            np.copyto(target[key], array)
        return target

    return passes.repeat(job, lambda: drain(map(copied, repeat(batch, _COPIES))))


def decoding(prepare: Prepare, job: Job) -> Result:
    """Times the function that `prepare` gives on each file, from memory."""
    memory.keep_freed()
    decode, files = prepare(job), [Path(file).read_bytes() for file in job.files]
    return passes.repeat(job, lambda: drain({"image": decode(file)[None]} for file in files))


def pixels(prepare: Prepare, job: Job) -> Result:
    """A checksum of each file's red, green and blue."""
    decode = prepare(job)
    images = (decode(Path(file).read_bytes()) for file in job.files)
    return {"digests": [zlib.crc32(np.ascontiguousarray(image[..., :3])) for image in images]}
