"""Checks of Hugging Face's and Lightning's trainers that hold on any number of ranks.

tests/test_trainers.py calls them on one, and runs this file on two: `trainers.py FOLDER`.
"""

import os
import runpy
import sys
import warnings
from pathlib import Path

import lightning
import numpy as np
import torch
import transformers
from lightning.pytorch.callbacks import ModelCheckpoint

import feedmill as fm
from feedmill.hf import Trainer
from feedmill.lightning import DataModule
from helpers import ROOT

RANKS = int(os.environ.get("WORLD_SIZE", 1))
QUIET = {
    "accelerator": "cpu",
    "logger": False,
    "enable_checkpointing": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
}
make_example = runpy.run_path(str(ROOT / "examples" / "train_hf.py"))["make_trainer"]


def numbers(n):
    return fm.from_records({"x": [float(i)], "labels": i % 2} for i in range(n))


class Classifier(torch.nn.Module):
    """Its loss is a mean over the rows, and it takes no `_mask`."""

    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.tensor([[0.1, -0.1]])), []

    def forward(self, x, labels):
        if self.training:
            self.seen.append(x[:, 0].tolist())
        logits = x.float() @ self.weight
        loss = torch.nn.functional.cross_entropy(logits, labels)
        return {"loss": loss, "logits": torch.cat([x.float(), logits], dim=1)}


def trainer_of(folder, settings=None, **keywords):
    plain = {"use_cpu": True, "disable_tqdm": True, "save_strategy": "no", "max_steps": 1}
    args = transformers.TrainingArguments(folder, **plain | (settings or {}))
    return Trainer(Classifier(), args, **keywords)


class Stop(transformers.TrainerCallback):
    def on_step_end(self, args, state, control, **_):
        control.should_training_stop |= state.global_step == 8


def the_example_stopped_and_resumed_ends_with_the_same_loss(folder):
    whole = make_example(folder / "whole")
    whole.train()
    stopped = make_example(folder / "parts")
    stopped.add_callback(Stop())
    stopped.train()
    stopped.accelerator.wait_for_everyone()
    resumed = make_example(folder / "parts")
    resumed.train(resume_from_checkpoint=str(folder / "parts" / "checkpoint-6"))

    def losses(trainer, name):
        return [entry[name] for entry in trainer.state.log_history if name in entry]

    assert losses(resumed, "loss") == losses(whole, "loss") and len(losses(whole, "loss")) == 4
    early, late = losses(whole, "eval_loss")
    assert losses(resumed, "eval_loss") == [early, late] and late < early
    assert resumed.train_loader.state_dict() == whole.train_loader.state_dict()
    assert resumed.train_loader.stats()["batches"] == 6 * 2

    # The loss is the mean over all labels, however they fall into ranks and batches.
    rows = whole.eval_dataset.batch(1000, "keep").load(
        rank=0, world_size=1, lanes=RANKS, framework="torch"
    )
    with torch.no_grad():
        parts = [(whole.model.eval()(**b).loss, (b["labels"][:, 1:] != -100).sum()) for b in rows]
    assert abs(sum(loss * n for loss, n in parts) / sum(n for _, n in parts) - late) < 1e-4


def a_padded_evaluation_counts_each_record_once(folder):
    def metrics(outputs):
        assert sorted(outputs.predictions[:, 0]) == sorted(outputs.inputs[:, 0]) == list(range(n))
        assert (outputs.label_ids == outputs.predictions[:, 0] % 2).all()
        assert len(outputs.losses) == n and np.isfinite(outputs.losses).all()
        return {"rows": len(outputs.label_ids)}

    settings = {"per_device_eval_batch_size": 3, "include_for_metrics": ["inputs", "loss"]}
    trainer = trainer_of(folder, settings, compute_metrics=metrics)
    trainer.model.main_input_name = "x"
    # With one record, a second rank has nothing but filler.
    for n, pipe in [(11, numbers(11)), (1, numbers(1)), (11, numbers(11).batch(5, "pad"))]:
        [everything] = numbers(n).batch(n).load(world_size=1, framework="torch")
        expected = trainer.model(**everything)["loss"].item()
        for _ in range(2):
            result = trainer.evaluate({"a": pipe})
            assert result["eval_a_rows"] == n and abs(result["eval_a_loss"] - expected) < 1e-6
        assert trainer.predict(pipe).metrics["test_rows"] == n

    def in_batches(outputs, compute_result):
        sizes.append((len(outputs.label_ids), compute_result))
        return {}

    sizes = []
    trainer_of(folder, {"batch_eval_metrics": True}, compute_metrics=in_batches).evaluate(
        numbers(35)
    )
    assert sum(size for size, _ in sizes) == 35 and [last for _, last in sizes][-2:] == [
        False,
        True,
    ]


def filler_has_no_part_in_a_gradient(folder):
    settings = {"optim": "sgd", "learning_rate": 1, "max_grad_norm": 0}
    settings["gradient_accumulation_steps"] = 3
    for n in [7, 1]:
        trainer = trainer_of(folder, settings, train_dataset=numbers(n).batch(3, "pad"))
        trainer.train()
        model = Classifier()
        model(**next(numbers(n).batch(n).load(world_size=1, framework="torch")))["loss"].backward()
        assert torch.allclose(trainer.model.weight, model.weight - model.weight.grad, atol=1e-6)


def a_finite_pipeline_resumes_across_its_epochs(folder):
    settings = {"max_steps": 9, "save_strategy": "steps", "save_steps": 1}
    settings |= {"gradient_accumulation_steps": 2, "per_device_train_batch_size": 2}
    data = numbers(11 * RANKS).shuffle()
    whole = trainer_of(folder, settings, train_dataset=data)
    whole.train()
    whole.accelerator.wait_for_everyone()
    # An epoch has five batches, and so three steps.
    assert len(whole.model.seen) == 15 and whole.model.seen[:5] != whole.model.seen[5:10]
    for step, batches in [(2, 4), (3, 5), (4, 7)]:
        resumed = trainer_of(
            folder / "again", settings | {"save_strategy": "no"}, train_dataset=data
        )
        resumed.train(resume_from_checkpoint=str(folder / f"checkpoint-{step}"))
        assert resumed.model.seen == whole.model.seen[batches:]
        assert torch.equal(resumed.model.weight, whole.model.weight)


class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.inner, self.validated = Classifier(), []

    def training_step(self, batch):
        return self.inner(**batch)["loss"]

    def validation_step(self, batch):
        self.validated += batch["x"][batch["_mask"], 0].tolist()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)


def lightning_resumes_batch_for_batch(folder):
    def fit(train, checkpoint, **settings):
        module, data = Module(), DataModule(train, numbers(7).batch(2, "pad"), seed=1)
        saver = ModelCheckpoint(folder, "{step}", every_n_train_steps=1, save_top_k=-1)
        lightning.Trainer(
            devices=RANKS,
            strategy="ddp" if RANKS > 1 else "auto",
            max_steps=10,
            callbacks=[] if checkpoint else [saver],
            num_sanity_val_steps=0,
            **QUIET | {"enable_checkpointing": not checkpoint} | settings,
        ).fit(module, data, ckpt_path=checkpoint)
        return module

    source = numbers(8 * RANKS).shuffle()
    # Lightning reads one batch ahead of the second, whose length it does not know.
    cases = [(source.repeat().batch(2), {"limit_train_batches": 3}), (source.batch(2, "drop"), {})]
    for index, (train, settings) in enumerate(cases):
        folder = folder / str(index)
        loader = train.load(seed=1)
        expected = []
        while len(expected) < 10:
            expected += [
                batch["x"][:, 0].tolist() for _, batch in zip(range(10), loader, strict=False)
            ]
        whole = fit(train, None, **settings)
        assert whole.inner.seen == expected[:10]
        own = [x for b in numbers(7).batch(2, "pad") for x in b["x"][b["_mask"], 0].tolist()]
        assert whole.validated[: 2 * len(own)] == 2 * own
        for step in [2, 3, 4, 5]:
            resumed = fit(train, folder / f"step={step}.ckpt", **settings)
            assert resumed.inner.seen == expected[step:10], (index, step)


class Unaware(Module):
    """It knows nothing of filler."""

    def validation_step(self, batch):
        loss = self.inner(batch["x"], batch["labels"])["loss"]
        self.log_dict({"loss": loss, "x": batch["x"].float().mean()}, sync_dist=True)
        self.log("rows", float(len(batch["x"])), reduce_fx="sum", sync_dist=True)

    def predict_step(self, batch):
        return batch["x"][:, 0].tolist()


def lightning_logs_and_predicts_no_filler(folder):
    module = Unaware()
    trainer = lightning.Trainer(devices=RANKS, strategy="ddp" if RANKS > 1 else "auto", **QUIET)
    # On two ranks, the second's last batch is nothing but filler.
    for n in [7, 1]:
        pipe = numbers(n).batch(3, "pad")
        [everything] = numbers(n).batch(n).load(world_size=1, framework="torch")
        data = DataModule(validation=pipe, predict=pipe)
        [result] = trainer.validate(module, data, verbose=False)
        assert abs(result["loss"] - module.inner(**everything)["loss"]) < 1e-6
        assert abs(result["x"] - (n - 1) / 2) < 1e-6 and result["rows"] == n
        own = [x for batch in pipe for x in batch["x"][batch["_mask"], 0]]
        assert [x for batch in trainer.predict(module, data) or [] for x in batch] == own
    kept = DataModule(predict=pipe, keep_filler=True)
    assert trainer.predict(module, kept) == [[0, 0, 0]]


CHECKS = [
    the_example_stopped_and_resumed_ends_with_the_same_loss,
    a_padded_evaluation_counts_each_record_once,
    filler_has_no_part_in_a_gradient,
    a_finite_pipeline_resumes_across_its_epochs,
    lightning_resumes_batch_for_batch,
    lightning_logs_and_predicts_no_filler,
]

if __name__ == "__main__":
    warnings.simplefilter("error", fm.FeedmillWarning)
    for check in CHECKS:
        check(Path(sys.argv[1]) / check.__name__)
    torch.distributed.destroy_process_group()
