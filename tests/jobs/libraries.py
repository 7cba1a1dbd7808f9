"""What torch's and others' libraries do with a loader on two ranks: `libraries.py FOLDER`.

tests/test_libraries.py runs this file, and tests/test_workers.py makes one of its checks alone.
"""

import copy
import itertools
import sys
import warnings
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.device_mesh import init_device_mesh
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

import feedmill as fm
from feedmill.torch import AllRanks
from helpers import column

NUMBERS = fm.from_records({"id": n} for n in range(16))


def check_stateful_resumes(pipe, lanes, places=slice(None), **options):
    """Resumes from the state after each batch of two epochs, and after each epoch's end."""

    def dataloader():
        return StatefulDataLoader(pipe.load(lanes=lanes), batch_size=None, **options)

    def run(batches, epochs):
        """Each batch's ids, or `None` for an epoch's end, with the state after it."""
        for _ in range(epochs):
            for batch in batches:
                yield batch["id"].tolist(), copy.deepcopy(batches.state_dict())
            yield None, copy.deepcopy(batches.state_dict())

    most = None if pipe.load()._outline()[1] else 12
    expected = [ids for ids, _ in itertools.islice(run(pipe.load(lanes=lanes), 3), most)]
    ids, states = zip(*itertools.islice(run(dataloader(), 3), most), strict=True)
    assert list(ids) == expected
    for done in range(1, len(ids) * 2 // 3)[places]:
        resumed = dataloader()
        resumed.load_state_dict(states[done - 1])
        rest = itertools.islice(run(resumed, 3), len(ids) - done)
        assert [ids for ids, _ in rest] == expected[done:], done


def made_before_the_group(monkeypatch):
    with monkeypatch.context() as hidden:
        hidden.delenv("RANK")
        early, running = NUMBERS.load(), iter(NUMBERS.load())
        next(running)
    launched, alone = NUMBERS.load(), NUMBERS.load(world_size=1)
    dist.init_process_group("gloo")
    workers = DataLoader(early, batch_size=None, num_workers=1)
    for take in [lambda: next(early), lambda: next(running), lambda: list(workers)]:
        with pytest.raises(fm.RecipeError, match="before the ranks were set up"):
            take()
    assert column(launched) == column(NUMBERS.load()) and len(column(alone)) == 16


def one_ranks_state_is_not_kept_for_all(folder):
    loader = NUMBERS.batch(2, "drop").load()
    next(loader)
    with pytest.raises(fm.StateError, match="AllRanks"):
        dcp.save({"data": loader}, checkpoint_id=folder / "bare")
    states = [loader.state_dict()]
    dist.broadcast_object_list(states)
    if dist.get_rank() == 1:
        with pytest.raises(fm.StateError, match="AllRanks"):
            loader.load_state_dict(states[0])


def accelerate_does_not_deal_again(folder):
    from accelerate import Accelerator, DataLoaderConfiguration

    pipe = NUMBERS.batch(2, "drop")
    for dispatch, workers in itertools.product([None, False], [0, 1]):
        settings = DataLoaderConfiguration(dispatch_batches=dispatch)
        accelerator = Accelerator(cpu=True, dataloader_config=settings)
        batches = DataLoader(pipe.load(framework="torch"), batch_size=None, num_workers=workers)
        with pytest.raises(fm.RecipeError, match="do not `prepare` it"):
            list(accelerator.prepare(batches))

    accelerator = Accelerator(cpu=True)
    loader, resumed = (pipe.load(framework="torch", device=accelerator.device) for _ in range(2))
    next(loader)
    saved = AllRanks(loader)
    accelerator.register_for_checkpointing(saved)
    accelerator.save_state(folder / "accelerate")
    accelerator.wait_for_everyone()
    saved.loader = resumed
    accelerator.load_state(folder / "accelerate")
    assert column(resumed) == column(loader)


def fabric_takes_a_dataloader(folder):
    import lightning

    fabric = lightning.Fabric(accelerator="cpu", devices=2)
    fabric.launch()
    loader = NUMBERS.batch(2, "drop").load(framework="torch")
    batches = fabric.setup_dataloaders(DataLoader(loader, batch_size=None))
    assert sorted(fabric.all_gather(torch.tensor(column(batches))).flatten()) == list(range(16))
    with pytest.raises(fm.StateError, match="AllRanks"):
        fabric.save(folder / "fabric", {"data": loader})
    fabric.save(folder / "fabric", {"data": AllRanks(loader)})


def lightning_gives_a_models_ranks_the_same_batches():
    import lightning
    from lightning.pytorch.strategies import ModelParallelStrategy

    from feedmill.lightning import DataModule
    from jobs.trainers import QUIET, Module, numbers

    class Sharded(Module):
        def configure_model(self):
            """The batches do not depend on how the model is split."""

    for data_ranks in [2, 1]:
        module, pipe = Sharded(), numbers(8).batch(2, "drop")
        strategy = ModelParallelStrategy(data_ranks, 2 // data_ranks)
        trainer = lightning.Trainer(devices=2, strategy=strategy, max_epochs=1, **QUIET)
        trainer.fit(module, DataModule(pipe))
        own = pipe.load(rank=dist.get_rank() % data_ranks, world_size=data_ranks)
        assert module.inner.seen == [batch["x"][:, 0].tolist() for batch in own]


def tensor_parallelism_changes_no_loss(folder, monkeypatch):
    import transformers
    from accelerate import ParallelismConfig
    from accelerate.state import AcceleratorState
    from transformers.distributed import DistributedConfig

    from feedmill.hf import Trainer

    # Accelerate asks for GPUs, though gloo does all that tensor parallelism needs.
    monkeypatch.setattr(ParallelismConfig, "_validate_accelerator", lambda *_: None)
    AcceleratorState._reset_state(reset_partial_state=True)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "vocab_size": 32}
    torch.manual_seed(0)
    whole = transformers.LlamaForCausalLM(transformers.LlamaConfig(num_attention_heads=2, **sizes))
    whole.save_pretrained(folder / "llama")
    dist.barrier()
    model = transformers.LlamaForCausalLM.from_pretrained(
        folder / "llama", distributed_config=DistributedConfig(tp_size=2)
    )
    ids = torch.randint(32, (5, 6))
    labels = ids.masked_fill(torch.rand(5, 6) < 0.3, -100)
    pairs = zip(ids.numpy(), labels.numpy(), strict=True)
    rows = fm.from_records({"input_ids": a, "labels": b} for a, b in pairs)
    settings = {"per_device_eval_batch_size": 2, "per_device_train_batch_size": 5}
    args = transformers.TrainingArguments(
        folder, use_cpu=True, max_steps=1, save_strategy="no", disable_tqdm=True, **settings
    )
    trainer, expected = Trainer(model, args, train_dataset=rows), whole(ids, labels=labels).loss
    assert trainer.get_tp_size() == 2
    assert trainer.evaluate(rows)["eval_loss"] == pytest.approx(expected.item(), abs=1e-5)
    assert trainer.train().training_loss == pytest.approx(expected.item(), abs=1e-5)


def a_mesh_with_model_parallelism_needs_its_group():
    mesh = init_device_mesh("cpu", (2, 1), mesh_dim_names=("dp", "tp"))
    assert len(column(NUMBERS.load())) == 8
    mesh = init_device_mesh("cpu", (1, 2), mesh_dim_names=("dp", "tp"))
    with pytest.raises(fm.RecipeError, match=r"(?s)'tp' need the same batches.*group="):
        next(NUMBERS.load())
    assert len(column(NUMBERS.load(group=mesh["dp"].get_group()))) == 16


if __name__ == "__main__":
    warnings.simplefilter("error", fm.FeedmillWarning)
    folder = Path(sys.argv[1])
    made_before_the_group(pytest.MonkeyPatch())
    one_ranks_state_is_not_kept_for_all(folder)
    for workers in [0, 2]:
        pipe = NUMBERS.shuffle().batch(3, "pad")
        check_stateful_resumes(pipe, 4, slice(None, None, 2), num_workers=workers)
    accelerate_does_not_deal_again(folder)
    fabric_takes_a_dataloader(folder)
    a_mesh_with_model_parallelism_needs_its_group()
    lightning_gives_a_models_ranks_the_same_batches()
    tensor_parallelism_changes_no_loss(folder, pytest.MonkeyPatch())
    dist.destroy_process_group()
