"""`apply_chat_template` on many conversations a call, and best-fit packing with NumPy."""

import bisect
import itertools
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from transformers import PreTrainedTokenizerFast

from benches.contenders.huggingface import CACHED_WORDS
from benches.harness.job import Job
from benches.workloads.chat import BATCH_SIZE, LENGTH, MODEL, STOP_ID, template
from benches.workloads.text import FIRST_CALL, NO_LOSS, SEED, Array, Batch

CALL_SIZE = 32
POSITIONS = np.arange(LENGTH)


def load_tokenizer(job: Job) -> Any:
    """With a large cache of words, and its template compiled."""
    # `AutoTokenizer` would drop the cut between digits that the model was trained with.
    tokenizer = PreTrainedTokenizerFast.from_pretrained(MODEL)
    tokenizer.backend_tokenizer.model._resize_cache(CACHED_WORDS)
    tokenizer.chat_template = template(f"{job.task}_training")
    tokenizer.apply_chat_template([{"role": "user", "content": FIRST_CALL}])
    return tokenizer


def prepare(job: Job) -> Iterator[Batch]:
    return _epoch(load_tokenizer(job), job.files)


def _epoch(tokenizer: Any, files: list[str]) -> Iterator[Batch]:
    for file in files:
        records = [orjson.loads(line) for line in Path(file).read_bytes().splitlines()]
        rows = _best_fit(list(_encode(tokenizer, records)))
        random.Random(SEED).shuffle(rows)
        for at in range(0, len(rows), BATCH_SIZE):
            yield _batch(rows[at : at + BATCH_SIZE])


def _encode(tokenizer: Any, records: list[dict[str, Any]]) -> Iterator[tuple[Array, Array]]:
    # One call takes one list of tools.
    for tools, alike in itertools.groupby(records, lambda record: record.get("tools")):
        while conversations := [it["messages"] for it in itertools.islice(alike, CALL_SIZE)]:
            encoded = tokenizer.apply_chat_template(
                conversations,
                tools,
                return_assistant_tokens_mask=True,
                tokenizer_kwargs={"return_attention_mask": False},
            )
            for ids, mask in zip(encoded["input_ids"], encoded["assistant_masks"], strict=True):
                yield np.array(ids), np.frombuffer(bytes(mask), bool)


def _best_fit(conversations: list[tuple[Array, Array]]) -> list[list[tuple[Array, Array]]]:
    rows: list[list[tuple[Array, Array]]] = []
    rooms: list[tuple[int, int]] = []
    for conversation in sorted(conversations, key=lambda it: -len(it[0])):
        at = bisect.bisect_left(rooms, (len(conversation[0]), 0))
        room, row = rooms.pop(at) if at < len(rooms) else (LENGTH, len(rows))
        rows += [[]] * (row == len(rows))
        rows[row].append(conversation)
        bisect.insort(rooms, (room - len(conversation[0]), row))
    return rows


def _batch(rows: list[list[tuple[Array, Array]]]) -> Batch:
    ids, positions = np.full((len(rows), LENGTH), STOP_ID), np.empty((len(rows), LENGTH), np.int64)
    trained = np.zeros(ids.shape, bool)
    for number, row in enumerate(rows):
        start = 0
        for own, mask in row:
            place = number, slice(start, start + len(own))
            ids[place], trained[place], positions[place] = own, mask, POSITIONS[: len(own)]
            start += len(own)
        positions[number, start:] = POSITIONS[: LENGTH - start]
    bounds = np.append(np.flatnonzero(positions == 0), ids.size).astype(np.int32)
    labels = np.where(trained, ids, NO_LOSS)
    return {"input_ids": ids, "labels": labels, "position_ids": positions, "cu_seq_lens_q": bounds}
