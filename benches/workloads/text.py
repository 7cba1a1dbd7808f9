"""The language-model tasks, as every contender must run them."""

from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

from benches.harness.job import Job

Array = NDArray[Any]
Batch = dict[str, Array]

SEED = 0
BATCH_SIZE = 256
NO_LOSS = -100
MASK_RATE = 0.15
MEAN_SPAN = 3
FIRST_CALL = "Grist. " * 100
"""What a tokenizer is given off the clock, since some finish their set-up in the first call."""

LANGUAGES = {"English": "English", "Multilingual": "multilingual"}
"""Each corpus that is given, and its name within a phrase."""
CODE = "Code"
PROSE_AND_CODE = {"English": "English", CODE: "code"}

BERT, GPT2, T5 = "google-bert/bert-base-uncased", "openai-community/gpt2", "google-t5/t5-small"
BERT_PAD, BERT_UNK, BERT_CLS, BERT_SEP, BERT_MASK = 0, 100, 101, 102, 103
BERT_FIRST_WORD, BERT_VOCAB_SIZE = 999, 30522
BERT_SENTENCE_ENDS = (999, 1012, 1029)  # ! . ?
GPT2_EOS = 50256
T5_PAD, T5_EOS, T5_FIRST_SENTINEL, T5_LAST_SENTINEL = 0, 1, 32099, 32000


@dataclass(frozen=True)
class Task:
    """A Feedmill task, whose batches hold `keys` as int64."""

    name: str
    model: str
    length: int
    keys: tuple[str, ...]
    arguments: tuple[tuple[str, object], ...] = ()
    eos: int = GPT2_EOS
    """What ends a document of `causal_lm`, and pads its rows."""

    def on(self, documents: Any) -> Any:
        """The task's rows of the pipeline `documents`."""
        return getattr(documents, self.name)(self.model, self.length, **dict(self.arguments))

    def __str__(self) -> str:
        return f"`{self.name}` {self.length}"


_MASKED = ("input_ids", "attention_mask", "labels")
_POSITIONED = ("input_ids", "labels", "position_ids")
TASKS = {
    task.name: task
    for task in [
        Task("bert", BERT, 128, (*_MASKED, "token_type_ids", "next_sentence_label")),
        Task("masked_lm", BERT, 512, _MASKED),
        Task("causal_lm", GPT2, 1024, _POSITIONED, (("isolate", "positions"),)),
        Task("span_corruption", T5, 512, _MASKED),
    ]
}


def task_of(job: Job) -> Task:
    return replace(TASKS[job.task], **job.arguments)
