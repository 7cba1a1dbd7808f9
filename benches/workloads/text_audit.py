"""Measures the work in a contender's batches, from the batches alone and off the clock."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from benches.workloads import text
from benches.workloads.text import BATCH_SIZE, MASK_RATE, NO_LOSS, Array, Batch, Task


@dataclass
class Audit:
    """Totals over one epoch. Text tokens are those left once masks and spans are undone."""

    rows: int = 0
    tokens: int = 0
    text_tokens: int = 0
    text_id_sum: int = 0
    targets: int = 0
    unmaskable: int = 0
    misplaced: int = 0
    random_pairs: int = 0
    short_batches: int = 0


def audit(task: Task, batches: Iterable[Batch]) -> Audit:
    totals = Audit()
    for batch in batches:
        ids = batch["input_ids"]
        dtypes = {key: str(value.dtype) for key, value in batch.items()}
        if dtypes != dict.fromkeys(task.keys, "int64") or ids.shape[1] != task.length:
            raise ValueError(f"not a batch of {task}: {dtypes}, with ids of shape {ids.shape}")
        inputs, targets = _text_ids(task, batch)
        totals.rows += len(ids)
        real = _not_padding(task, batch)
        totals.tokens += int(np.count_nonzero(real))
        if task.model == text.BERT:
            totals.unmaskable += int(np.count_nonzero(inputs == text.BERT_UNK))
        if "position_ids" in batch:
            totals.misplaced += int(np.count_nonzero(_misplaced(task, batch) & real))
        totals.text_tokens += inputs.size + targets.size
        totals.text_id_sum += int(inputs.sum() + targets.sum())
        totals.targets += targets.size
        totals.random_pairs += int(np.sum(batch.get("next_sentence_label", 0)))
        totals.short_batches += len(ids) != BATCH_SIZE
    return totals


def _not_padding(task: Task, batch: Batch) -> Array:
    if "attention_mask" in batch:
        return batch["attention_mask"]
    # The padding is EOS. A real EOS has a label, unless it opens its row.
    real: Array = (batch["input_ids"] != task.eos) | (batch["labels"] != NO_LOSS)
    real[:, 0] = True
    return real


def _misplaced(task: Task, batch: Batch) -> Array:
    """The tokens whose position or label does not follow from the token before."""
    ids, positions = batch["input_ids"], batch["position_ids"]
    expected = np.zeros_like(positions)
    expected[:, 1:] = np.where(ids[:, :-1] == task.eos, 0, positions[:, :-1] + 1)
    return (positions != expected) | (batch["labels"] != np.where(expected == 0, NO_LOSS, ids))


def _text_ids(task: Task, batch: Batch) -> tuple[Array, Array]:
    """The text's tokens that the model sees, and those that were hidden from it."""
    ids, labels = batch["input_ids"], batch["labels"]
    if task.name == "causal_lm":
        return ids[ids != task.eos], np.empty(0, np.int64)
    if task.name == "span_corruption":
        seen, hidden = (x[(x > text.T5_EOS) & (x < text.T5_LAST_SENTINEL)] for x in (ids, labels))
        return seen, hidden
    chosen = labels != NO_LOSS
    special = np.isin(ids, (text.BERT_PAD, text.BERT_CLS, text.BERT_SEP))
    return ids[~chosen & ~special], labels[chosen]


def faults(task: Task, found: Audit) -> list[str]:
    """How an epoch falls short of the task."""
    problems = []
    if found.short_batches > 1:
        problems.append(f"{found.short_batches} batches do not have {BATCH_SIZE} rows")
    if found.misplaced:
        problems.append(f"{found.misplaced} tokens have the wrong position or label")
    rate = found.targets / (found.text_tokens - found.unmaskable)
    if task.name != "causal_lm" and abs(rate - MASK_RATE) > 0.01:
        problems.append(f"{rate:.1%} of the tokens are targets")
    share = found.random_pairs / found.rows
    if task.name == "bert" and abs(share - 0.5) > 0.05:
        problems.append(f"{share:.1%} of the pairs are random")
    return problems


def differences(task: Task, ours: Audit, theirs: Audit, tolerance: float) -> list[str]:
    """How two epochs over the same files differ in their text, beyond a relative `tolerance`."""
    if task.name == "bert":
        # How much text the random partners add depends on where pairs are cut.
        return []
    totals = {
        "count": (ours.text_tokens, theirs.text_tokens),
        "sum": (ours.text_id_sum, theirs.text_id_sum),
    }
    return [
        f"the {what} of its ids is {b:,}, and Feedmill's is {a:,}"
        for what, (a, b) in totals.items()
        if abs(a - b) > tolerance * a
    ]
