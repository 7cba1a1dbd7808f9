"""Checkpoints under `torch.distributed`."""

import json
from collections.abc import Mapping
from typing import Any

from ._errors import StateError
from ._loader import Loader
from ._peers import gather

__all__ = ["AllRanks"]


class AllRanks:
    """A loader's state on all ranks as one value, which any number of ranks can go on from.

        dcp.save({"model": model, "data": AllRanks(loader)}, checkpoint_id=folder)
        dcp.load({"model": model, "data": AllRanks(loader)}, checkpoint_id=folder)

    `torch.distributed.checkpoint` needs that: it keeps one rank's copy of whatever is no tensor,
    and loads only the keys that a new loader has too. `strict` is that of `load_state_dict`.
    """

    def __init__(self, loader: Loader, strict: bool = True) -> None:
        self.loader, self.strict = loader, strict

    def state_dict(self) -> dict[str, str]:
        """The states of all ranks, which call this together, as one JSON text."""
        return self._gather(self.loader.state_dict())

    def _gather(self, state: Mapping[str, Any]) -> dict[str, str]:
        own = json.dumps(state)
        states = gather(own, self.loader._group) if self.loader.world_size > 1 else [own]
        return {"states": f"[{','.join(dict.fromkeys(states))}]"}

    def load_state_dict(self, state: Mapping[str, str]) -> None:
        """Goes on from what `state_dict` gave, on this or another number of ranks."""
        try:
            states = json.loads(state["states"])
        except (KeyError, TypeError, ValueError):
            raise StateError("this is no state of `feedmill.torch.AllRanks`") from None
        self.loader.load_state_dict(states, self.strict)
