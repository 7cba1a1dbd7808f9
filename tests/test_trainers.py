"""Hugging Face's and Lightning's trainers. The checks that also run on two ranks are in jobs/."""

import pytest

import feedmill as fm
from jobs.trainers import CHECKS, numbers, trainer_of
from launch import torchrun


@pytest.mark.parametrize("check", CHECKS)
def test_on_one_rank(check, tmp_path):
    check(tmp_path)


def test_on_two_ranks(tmp_path):
    torchrun(2, "tests/jobs/trainers.py", tmp_path)


def test_a_checkpoint_without_the_datas_state_is_not_resumed_silently(tmp_path):
    def train(checkpoint=None, size=2, strict=True, **settings):
        settings |= {
            "max_steps": 2,
            "save_strategy": "no" if checkpoint else "steps",
            "save_steps": 1,
        }
        data = numbers(20).batch(size)
        trainer = trainer_of(tmp_path, settings, train_dataset=data, strict_state=strict)
        trainer.train(resume_from_checkpoint=checkpoint and str(tmp_path / checkpoint))
        return trainer.model.seen

    assert train() == [[0, 1], [2, 3]]
    with pytest.raises(fm.StateError, match="a step has changed"):
        train("checkpoint-1", size=3)
    assert train("checkpoint-1", size=3, strict=False) == [[2, 3, 4]]
    (tmp_path / "checkpoint-1" / "feedmill_state.json").unlink()
    with pytest.raises(fm.StateError, match="ignore_data_skip=True"):
        train("checkpoint-1")
    assert train("checkpoint-1", ignore_data_skip=True) == [[0, 1]]


def test_other_data_sets_work_as_before_and_an_endless_one_is_not_evaluated(tmp_path):
    rows = [{"x": [float(n)], "labels": n % 2} for n in range(8)]
    trainer = trainer_of(tmp_path, {"save_strategy": "steps"}, train_dataset=rows)
    trainer.train()
    assert sorted(trainer.model.seen[0]) == list(range(8))
    assert trainer.evaluate(rows)["eval_loss"] == pytest.approx(
        trainer.evaluate(numbers(8))["eval_loss"]
    )
    with pytest.raises(fm.RecipeError, match="endless"):
        trainer.evaluate(numbers(8).repeat())
