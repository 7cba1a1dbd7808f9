"""TRL's trainers. The checks that also run on two ranks are in jobs/."""

import runpy

import datasets
import pytest
import trl

import feedmill as fm
from chats import SMOLLM
from helpers import ROOT
from jobs.trl_trainers import CHATS, CHECKS, SFTTrainer, settings, tiny_model
from launch import torchrun


@pytest.mark.parametrize("check", CHECKS)
def test_on_one_rank(check, tmp_path):
    check(tmp_path)


def test_on_two_ranks(tmp_path, monkeypatch):
    # The ranks have no name server, so the tokenizer must be in the cache.
    SFTTrainer(tiny_model(), trl.SFTConfig(**settings(tmp_path)), train_dataset=CHATS.chat(SMOLLM))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    torchrun(2, "tests/jobs/trl_trainers.py", tmp_path)


def test_the_example_tunes_smollm2(tmp_path):
    make = runpy.run_path(str(ROOT / "examples" / "tune_chat.py"))["make_trainer"]
    trainer = make(str(tmp_path), length=64)
    trainer.args.max_steps, trainer.args.save_strategy = 1, "no"
    assert 0 < trainer.train().training_loss < 6


def test_a_setting_that_would_have_no_effect_is_refused_and_other_data_works(tmp_path):
    args = trl.SFTConfig(**settings(tmp_path, packing=True, max_steps=1, max_length=8))
    with pytest.raises(fm.RecipeError, match="`packing` has no effect on a pipeline"):
        SFTTrainer(tiny_model(), args, train_dataset=CHATS.chat(SMOLLM))
    data = datasets.Dataset.from_dict({"text": ["One text.", "And another."]})
    assert SFTTrainer(tiny_model(), args, train_dataset=data).train().global_step == 1
