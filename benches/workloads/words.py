"""The word-level work, as every contender must do it, and its audit."""

from collections import Counter
from collections.abc import Iterable

from benches.workloads.text import BATCH_SIZE, NO_LOSS, Batch

SIZE = 10_000
LENGTH = 20
UNK, BOS, EOS = 0, 1, 2
FIRST_WORD = 3
LARGE_SIZE = 1_000_000

_TYPES = {"input_ids": "int64", "labels": "int64", "mask": "bool", "lengths": "int64"}


def audit(batches: Iterable[Batch]) -> dict[str, int]:
    """Totals over an epoch of `word_lm`, which do not depend on the order of its rows."""
    totals: Counter[str] = Counter()
    short = 0
    for batch in batches:
        ids, labels, mask = batch["input_ids"], batch["labels"], batch["mask"]
        short += len(ids) != BATCH_SIZE
        sound = (
            {key: str(value.dtype) for key, value in batch.items()} == _TYPES
            and ids.shape == labels.shape == mask.shape == (len(ids), LENGTH)
            and short <= 1
            and (mask == (labels != NO_LOSS)).all()
            and (mask.sum(1) == batch["lengths"]).all()
            and (ids[~mask] == EOS).all()
            and (ids[:, 1:] == labels[:, :-1])[mask[:, 1:]].all()
        )
        if not sound:
            raise ValueError(f"not a batch of word_lm: {batch}")
        sums = {"rows": len(ids), "positions": mask.sum()}
        sums |= {"inputs": ids[mask].sum(), "labels": labels[mask].sum()}
        totals.update({name: int(total) for name, total in sums.items()})
    return dict(totals)
