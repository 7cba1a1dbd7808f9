"""The programs that are compared.

Each has a module with `prepare(job) -> Iterable[Batch]`, which loads the tokenizer and builds the
pipeline. Iterating over the result reads the files for one epoch.
"""

from dataclasses import dataclass

from benches.workloads.text import TASKS


@dataclass(frozen=True)
class Peer:
    """A contender other than Feedmill."""

    module: str
    title: str
    packages: tuple[str, ...]
    tasks: tuple[str, ...]
    target: float
    """How many times as fast Feedmill is meant to be."""
    shards: int | None = None
    """How many shards it reads, if all would take too long."""
    tolerance: float = 0.0
    """How far its ids may differ from Hugging Face's, as a share of their count and sum."""


FEEDMILL = "mill"
PEERS = {
    "huggingface": Peer(
        "huggingface", "Hugging Face + NumPy", ("tokenizers",), tuple(TASKS), target=20, shards=1
    ),
    "tf.data": Peer(
        "tfdata",
        "tf.data",
        ("tensorflow", "tensorflow-text"),
        ("bert", "masked_lm"),
        target=5,
        shards=2,
        tolerance=0.005,
    ),
    "gigatoken": Peer("giga", "gigatoken + NumPy", ("gigatoken",), ("causal_lm",), target=1),
}
