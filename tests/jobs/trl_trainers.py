"""Checks of TRL's trainers that hold on any number of ranks.

tests/test_trl.py calls them on one, and runs this file on two: `trl_trainers.py FOLDER`.
"""

import copy
import sys
from pathlib import Path

import pytest
import torch
import transformers
import trl

import feedmill as fm
from chats import SMOLLM
from feedmill.hf import TrainerMixin
from helpers import ROOT

CHATS = fm.read(ROOT / "examples" / "chats" / "conversations.jsonl")
PAIRS = fm.read(ROOT / "examples" / "chats" / "pairs.jsonl")


class SFTTrainer(TrainerMixin, trl.SFTTrainer):
    pass


class DPOTrainer(TrainerMixin, trl.DPOTrainer):
    pass


def tiny_model():
    transformers.set_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    config = transformers.LlamaConfig(vocab_size=49152, num_attention_heads=1, **sizes)
    config.name_or_path = SMOLLM
    return transformers.LlamaForCausalLM(config)


def settings(folder, **more):
    quiet = {"use_cpu": True, "bf16": False, "disable_tqdm": True, "gradient_checkpointing": False}
    sizes = {"per_device_train_batch_size": 2, "per_device_eval_batch_size": 2, "max_steps": 4}
    return (
        {"output_dir": str(folder), "learning_rate": 0.05, "save_steps": 2} | quiet | sizes | more
    )


def trained_and_resumed(make, folder):
    """A trainer after its run, which a second one has repeated from the middle."""
    first, second = make(), make()
    first.train()
    second.train(resume_from_checkpoint=str(folder / "checkpoint-2"))
    torch.testing.assert_close(first.model.state_dict(), second.model.state_dict())
    assert not torch.equal(first.model.lm_head.weight, tiny_model().lm_head.weight)
    return first


def sft_resumes_and_evaluates_each_label_once(folder):
    def make():
        train = CHATS.shuffle().repeat().chat(SMOLLM, 128)
        args = trl.SFTConfig(**settings(folder))
        return SFTTrainer(tiny_model(), args, None, train, CHATS.take(5).chat(SMOLLM, 128))

    trainer = trained_and_resumed(make, folder)
    alone = CHATS.take(5).chat(SMOLLM, 128, packing="none").batch(5, pad="longest")
    [batch] = alone.load(framework="torch", rank=0, world_size=1)
    expected = trainer.model(**batch).loss.item()
    assert trainer.evaluate()["eval_loss"] == pytest.approx(expected, rel=1e-4)


def dpo_resumes_and_evaluates_each_pair_once(folder):
    def make():
        model, train = tiny_model(), PAIRS.shuffle().repeat().preference(SMOLLM)
        args = trl.DPOConfig(**settings(folder))
        return DPOTrainer(
            model=model, ref_model=copy.deepcopy(model), args=args, train_dataset=train
        )

    def log_probabilities(model):
        logits = model(batch["input_ids"], batch["attention_mask"]).logits[:, :-1]
        each = -torch.nn.functional.cross_entropy(
            logits.mT, batch["input_ids"][:, 1:], reduction="none"
        )
        return (each * batch["completion_mask"][:, 1:]).sum(1)

    trainer = trained_and_resumed(make, folder)
    # On two ranks, the last step has one pair on one and only filler on the other.
    validation = PAIRS.take(5).preference(SMOLLM)
    [batch] = validation.batch(5).load(framework="torch", rank=0, world_size=1)
    with torch.no_grad():
        gains = log_probabilities(trainer.model) - log_probabilities(trainer.ref_model)
    expected = -torch.nn.functional.logsigmoid(0.1 * (gains[:5] - gains[5:])).mean().item()
    assert trainer.evaluate(validation)["eval_loss"] == pytest.approx(expected, rel=1e-4)


CHECKS = [sft_resumes_and_evaluates_each_label_once, dpo_resumes_and_evaluates_each_pair_once]

if __name__ == "__main__":
    for check in CHECKS:
        check(Path(sys.argv[1]) / check.__name__)
    torch.distributed.destroy_process_group()
