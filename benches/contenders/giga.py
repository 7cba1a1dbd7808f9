"""gigatoken with NumPy. Its own readers are faster than passing it strings."""

from collections.abc import Iterator
from itertools import pairwise

import awkward  # noqa: F401  (gigatoken would import it on the clock)
import gigatoken
import numpy as np

from benches.contenders import numpy_tasks
from benches.harness.job import Job
from benches.workloads.text import FIRST_CALL, Array, Batch, task_of


def prepare(job: Job) -> Iterator[Batch]:
    tokenizer = gigatoken.Tokenizer(job.tokenizer)
    tokenizer.encode_batch([FIRST_CALL], parallel=False)

    def encode(path: str) -> list[Array]:
        is_table = path.endswith(".parquet")
        source = (gigatoken.ParquetFileSource if is_table else gigatoken.JsonlFileSource)([path])
        layout = tokenizer.encode_files(source, parallel=False).layout
        ids = layout.content.data.view(np.int32)
        return [ids[start:end] for start, end in pairwise(layout.offsets.data.tolist())]

    return numpy_tasks.epoch(task_of(job), job.files, encode)
