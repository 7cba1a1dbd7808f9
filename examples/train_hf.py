"""Trains a tiny GPT-2 with Hugging Face's Trainer, and goes on from its last checkpoint.

python examples/train_hf.py OUT, or the same under torchrun
"""

import sys
from pathlib import Path

import torch
from transformers import GPT2Config, GPT2LMHeadModel, TrainingArguments, set_seed

import feedmill as fm
from feedmill.hf import Trainer


def make_trainer(out: str) -> Trainer:
    corpus = fm.read(Path(__file__).parent / "corpus" / "*.jsonl")
    task = "causal_lm('openai-community/gpt2', length=32)"
    set_seed(0)
    return Trainer(
        model=GPT2LMHeadModel(GPT2Config(n_positions=32, n_embd=8, n_layer=1, n_head=2)),
        train_dataset=corpus.holdout("train", 0.1).shuffle().repeat().then(task),
        eval_dataset=corpus.holdout("validation", 0.1).then(task),
        args=TrainingArguments(
            out,
            max_steps=12,
            learning_rate=0.03,
            per_device_train_batch_size=2,
            per_device_eval_batch_size=4,
            gradient_accumulation_steps=2,
            eval_strategy="steps",
            eval_steps=6,
            logging_steps=3,
            save_steps=3,
            use_cpu=not torch.cuda.is_available(),
        ),
    )


if __name__ == "__main__":
    out = sys.argv[1]
    trainer = make_trainer(out)
    trainer.train(resume_from_checkpoint=any(Path(out).glob("checkpoint-*")))
    trainer.end()  # type: ignore[no-untyped-call]
