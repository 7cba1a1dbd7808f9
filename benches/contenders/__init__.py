"""The programs that are compared.

Each has a module with `prepare(job)`. For a pipeline, that loads the tokenizer and gives an
iterable of batches, which reads the files for one epoch. It keeps nothing from call to call.
"""

from dataclasses import dataclass

from benches.workloads.text import TASKS


@dataclass(frozen=True)
class Peer:
    """A contender other than Feedmill in the text tasks."""

    module: str
    title: str
    packages: tuple[str, ...]
    targets: dict[tuple[str, str], float | None]
    """The tasks and languages that it runs, and how many times as fast Feedmill is meant to be."""
    shards: int | None = None
    """How many shards it reads, if all would take too long."""
    tolerance: float = 0.0
    """How far its ids may differ from Hugging Face's, as a share of their count and sum."""


FEEDMILL = "mill"
PEERS = [
    Peer(
        "giga",
        "gigatoken + NumPy",
        ("gigatoken",),
        {("causal_lm", "English"): 1.8, ("causal_lm", "Multilingual"): None},
    ),
    Peer(
        "huggingface",
        "Hugging Face + NumPy",
        ("tokenizers",),
        {("bert", "English"): 80, ("masked_lm", "English"): 110}
        | {("span_corruption", "English"): 100}
        | {(task, "Multilingual"): 15 if task == "causal_lm" else 30 for task in TASKS},
        shards=1,
    ),
    Peer(
        "tfdata",
        "tf.data",
        ("tensorflow", "tensorflow-text"),
        {("bert", "English"): 8, ("masked_lm", "English"): 8},
        shards=2,
        tolerance=0.005,
    ),
]
