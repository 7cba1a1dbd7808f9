"""Tunes SmolLM2 on conversations, with TRL's SFTTrainer.

python examples/tune_chat.py OUT [FILES], or the same under torchrun
"""

import sys
from pathlib import Path

import torch
from trl.trainer.sft_config import SFTConfig
from trl.trainer.sft_trainer import SFTTrainer

import feedmill as fm
from feedmill.hf import TrainerMixin

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHATS = Path(__file__).parent / "chats" / "conversations.jsonl"


class Trainer(TrainerMixin, SFTTrainer):
    pass


def make_trainer(out: str, files: str | Path = CHATS, length: int = 128) -> Trainer:
    has_gpu = torch.cuda.is_available()
    return Trainer(
        model=MODEL,
        train_dataset=fm.read(files).shuffle().repeat().chat(MODEL, length, overlong="drop"),
        args=SFTConfig(
            out,
            max_steps=20,
            learning_rate=1e-4,
            per_device_train_batch_size=1,
            logging_steps=5,
            use_cpu=not has_gpu,
            bf16=has_gpu,
        ),
    )


if __name__ == "__main__":
    out, files = sys.argv[1], sys.argv[2:]
    (make_trainer(out, files[0], length=2048) if files else make_trainer(out)).train()
