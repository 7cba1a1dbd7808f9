"""A bare loader in the hands of a training library gives the right result, or an error."""

import itertools

import lightning
import numpy as np
import pytest
import torch
import transformers
from accelerate import Accelerator, DataLoaderConfiguration
from torch.utils.data import DataLoader

import feedmill as fm
from helpers import column
from jobs.trainers import QUIET, Classifier, Module, numbers, trainer_of
from launch import torchrun

pytestmark = pytest.mark.filterwarnings("ignore:'set_vital' is deprecated")

PIPE = fm.from_records({"id": n} for n in range(8)).shuffle().batch(2)


def test_on_two_ranks(tmp_path):
    torchrun(2, "tests/jobs/libraries.py", tmp_path)


def test_the_batch_that_accelerate_reads_ahead_is_not_skipped():
    loader, plain = PIPE.load(framework="torch"), PIPE.load()
    batches = Accelerator(cpu=True).prepare(DataLoader(loader, batch_size=None))
    assert column(batches) == column(plain) and loader.state_dict() == plain.state_dict()
    next(iter(batches))
    for go_on in [loader.state_dict, lambda: list(batches)]:
        with pytest.raises(fm.StateError, match="read a batch ahead"):
            go_on()


def test_accelerate_is_not_given_bounds_that_it_would_cut():
    loader = PIPE.map(lambda batch: batch | {"cu_seq_lens_q": np.arange(5)}).load(framework="torch")
    with pytest.raises(fm.RecipeError, match="as if they were rows"):
        list(Accelerator(cpu=True).prepare(DataLoader(loader, batch_size=None)))


def test_accelerates_stateful_dataloader_resumes():
    settings = DataLoaderConfiguration(use_stateful_dataloader=True)
    accelerator = Accelerator(cpu=True, dataloader_config=settings)
    first, second = accelerator.prepare(
        *(DataLoader(PIPE.load(framework="torch"), batch_size=None) for _ in range(2))
    )
    seen = column(itertools.islice(first, 2))
    second.load_state_dict(first.state_dict())
    plain = PIPE.load()
    assert seen + column(second) + column(second) == column(plain) + column(plain)


@pytest.mark.parametrize("data", [numbers(8), numbers(8).batch(2), numbers(8).batch(2).load()])
def test_transformers_own_trainer_points_to_ours(tmp_path, data):
    args = transformers.TrainingArguments(tmp_path, use_cpu=True, max_steps=1)
    trainer = transformers.Trainer(Classifier(), args, train_dataset=data, eval_dataset=data)
    for run in [trainer.train, trainer.evaluate]:
        with pytest.raises(fm.RecipeError, match=r"feedmill\.hf\.Trainer"):
            run()


def test_lightning_trains_only_on_the_data_module():
    pipe = numbers(8).batch(2, "pad")
    loader = pipe.load(framework="torch")
    wrapped = [DataLoader(loader, batch_size=None, num_workers=n) for n in range(2)]
    for data in [pipe, loader, *wrapped]:
        with pytest.raises(fm.RecipeError, match=r"feedmill\.lightning\.DataModule"):
            lightning.Trainer(max_steps=1, **QUIET).fit(Module(), data)


def test_lightning_evaluates_all_of_a_bare_loader_or_none():
    module, pipe = Module(), numbers(4).batch(2, "pad")
    loader, restarting = (pipe.load(framework="torch", restart=each) for each in (False, True))
    trainer = lightning.Trainer(**QUIET)
    trainer.validate(module, loader)
    next(iter(loader)), next(restarting)
    trainer.validate(module, restarting)
    assert module.validated == 2 * [0, 1, 2, 3]
    with pytest.raises(fm.RecipeError, match="restart=True"):
        trainer.validate(module, loader)


def test_deepspeeds_sequence_parallelism_is_refused(tmp_path):
    trainer = trainer_of(tmp_path, train_dataset=numbers(8))
    trainer.get_sp_size = lambda: 2
    with pytest.raises(fm.RecipeError, match="sp_size=1"):
        trainer.train()


@pytest.mark.parametrize(
    "keys", [{"position_ids": np.arange(2)}, {"attention_mask": np.zeros((1, 2, 2))}]
)
def test_context_parallelism_refuses_isolation_and_metrics(tmp_path, keys):
    trainer = trainer_of(tmp_path, train_dataset=numbers(8).map(lambda record: record | keys))
    trainer.get_cp_size = lambda: 2
    trainer.get_total_train_batch_size = lambda _: 8
    with pytest.raises(fm.RecipeError, match="isolate=False"):
        trainer.train()
    with pytest.raises(fm.RecipeError, match="only a part of each row"):
        trainer.predict(numbers(8))


def test_cutting_filler_cuts_flash_attentions_bounds_too():
    from feedmill._filler import cut_filler

    bounds = torch.tensor([0, 1, 4, 8, 12])
    batch = {"input_ids": torch.zeros(3, 4), "cu_seq_lens_q": bounds, "use_cache": False}
    cut = cut_filler(batch | {"max_length_q": 4, "_mask": torch.tensor([True, False, False])})
    assert cut["cu_seq_lens_q"].tolist() == [0, 1, 4] and cut["input_ids"].shape == (1, 4)
    assert cut["use_cache"] is False and cut["max_length_q"] == 4
