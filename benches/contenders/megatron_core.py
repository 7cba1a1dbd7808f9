"""megatron-core's `GPTDataset` with torch's collation, and its way of tokenizing.

Both run in one process, which spares them the pickling between their usual workers.
"""

from pathlib import Path
from typing import Any

import orjson
import torch

from benches.harness import megatron, memory
from benches.harness.job import Job
from benches.workloads.megatron_rows import LENGTH
from benches.workloads.text import BATCH_SIZE, FIRST_CALL, GPT2, GPT2_EOS

megatron.load("datasets.gpt_dataset")
torch.set_num_threads(1)


def prepare(job: Job) -> Any:
    memory.keep_freed()
    if job.task == "write":
        tokenizer = megatron.tokenizer(GPT2)
        tokenizer.tokenize(FIRST_CALL)
        return lambda folder: megatron.preprocess(_documents(job), tokenizer, folder / "part")
    rows = megatron.gpt_dataset(Path(job.files[0]).with_suffix(""), LENGTH, GPT2_EOS, GPT2_EOS + 1)
    starts = range(0, len(rows), BATCH_SIZE)[: job.batches]
    batches = (range(start, min(start + BATCH_SIZE, len(rows))) for start in starts)
    return (torch.utils.data.default_collate([rows[at] for at in own]) for own in batches)


def _documents(job: Job) -> Any:
    for file in job.files:
        with Path(file).open("rb") as lines:
            yield from ([orjson.loads(line)["text"]] for line in lines)
