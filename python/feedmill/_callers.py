"""Refuses the uses of a loader by which a training library would lose batches or states.

These libraries tell a data set nothing of what they do with it, so the call stack has to. Their
modules named here are on it only while they take a batch or a state, and never during a step.
"""

import sys
from collections.abc import Callable
from types import FrameType

from ._errors import RecipeError, StateError
from ._frameworks import Batch

_DATALOADERS = ("torch.utils.data.", "torchdata.")
# What only passes batches and states on. A forked worker still has its parent's stack.
_LIBRARY_MODULES = (*_DATALOADERS, "multiprocessing.")
_ACCELERATE = "accelerate.data_loader"
_LIGHTNING = ("lightning.pytorch.", "pytorch_lightning.")
_DCP = "torch.distributed.checkpoint."
# These keep one rank's copy of a state that holds no tensor.
_SAVERS = (
    _DCP,
    "accelerate.checkpointing",
    "lightning.fabric.",
    "lightning_fabric.",
)
_UNPREPARED = (
    "do not `prepare` it, but iterate over "
    '`pipe.load(framework="torch", device=accelerator.device)` itself'
)


def read_ahead() -> StateError:
    """The error for a loader that stands one batch further than its program."""
    return StateError(
        "Accelerate has read a batch ahead in this loader, and going on from here would skip it"
        f"\nhelp: {_UNPREPARED}"
    )


def check_prepared_batch(batch: Batch) -> Batch:
    """Passes a batch on to Accelerate, which cuts every tensor to the number of rows."""
    if "cu_seq_lens_q" in batch:
        raise RecipeError(
            "Accelerate would cut this loader's `cu_seq_lens_q`, the documents' bounds, as if they "
            f"were rows\nhelp: {_UNPREPARED}"
        )
    return batch


class Callers:
    """The modules on the call stack, from the nearest on."""

    def __init__(self) -> None:
        self._modules: list[str] = []
        frame: FrameType | None = sys._getframe(1)
        while frame:
            name = str(frame.f_globals.get("__name__"))
            if not name.startswith("feedmill._"):
                self._modules.append(name)
            frame = frame.f_back

    def _user(self) -> str:
        return next((name for name in self._modules if not name.startswith(_LIBRARY_MODULES)), "")

    def is_dataloader(self) -> bool:
        """Whether a `DataLoader` calls, with no data set of the program's in between."""
        return any(name.startswith(_DATALOADERS) for name in self._modules[:1])

    def has_dataloader(self) -> bool:
        """Whether a `DataLoader` is anywhere among the callers."""
        return any(name.startswith(_DATALOADERS) for name in self._modules)

    def has_stateful_dataloader(self) -> bool:
        """Whether torchdata's `StatefulDataLoader` is anywhere among the callers."""
        return any(name.startswith("torchdata.") for name in self._modules)

    def is_accelerate(self) -> bool:
        """Whether the batches go to a `DataLoader` that Accelerate has prepared."""
        return _ACCELERATE in self._modules

    def is_lightning(self) -> bool:
        """Whether the batches go to Lightning, with no data set of the program's in between."""
        return self._user().startswith(_LIGHTNING)

    def check_data_set(self, world_size: int) -> None:
        """Raises if a loader or pipeline must not be the data set of the calling `DataLoader`."""
        if self._user() == _ACCELERATE and "transformers.trainer" in self._modules:
            raise RecipeError(
                "Transformers' `Trainer` would batch these batches again, deal them among the "
                "ranks again, and not save their place\nhelp: use `feedmill.hf.Trainer`, and give "
                "it the pipeline without calling `load`"
            )
        if self.is_accelerate() and world_size > 1:
            raise RecipeError(
                f"this loader reads one rank's share of {world_size}, which Accelerate would deal "
                f"among the ranks again\nhelp: {_UNPREPARED}; for Transformers, give the pipeline "
                "to `feedmill.hf.Trainer`"
            )

    def check_loop(self, world_size: int, goes_on_midway: Callable[[], bool]) -> None:
        """Raises if the caller must not start a loop."""
        self.check_data_set(world_size)
        if not self.is_lightning():
            return
        loops = ("loops.fit_loop", "loops.evaluation_loop", "loops.prediction_loop")
        nearest = next((name for name in self._modules if name.endswith(loops)), "")
        if nearest.endswith("fit_loop"):
            raise RecipeError(
                "Lightning would save this loader's place one batch ahead and for one rank, or not "
                "at all\nhelp: give it the pipelines, without calling `load`: "
                "`trainer.fit(model, datamodule=feedmill.lightning.DataModule(train, validation))`"
            )
        if nearest and goes_on_midway():
            raise RecipeError(
                "Lightning would evaluate only what an earlier loop has left of this loader"
                "\nhelp: pass `restart=True` to `load`, or use `feedmill.lightning.DataModule`"
            )

    def check_saver(self, world_size: int) -> None:
        """Raises if the caller would keep one rank's state for all, or could not load it again."""
        user = self._user()
        remedy = "pass `feedmill.torch.AllRanks(loader)` in the loader's place"
        if self.has_stateful_dataloader():
            remedy = "have each rank save the `DataLoader`'s `state_dict()` with `torch.save`"
        if world_size == 1 and user.startswith(_DCP):
            raise StateError(
                "`dcp` loads only the keys that a new loader's state has, and those change as it "
                f"runs\nhelp: {remedy}"
            )
        if world_size > 1 and user.startswith(_SAVERS):
            raise StateError(
                f"each rank has a state of its own, and `{user}` would keep only one"
                f"\nhelp: {remedy}"
            )
