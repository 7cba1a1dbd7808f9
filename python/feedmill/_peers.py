"""How the ranks of `torch.distributed` talk, apart from the program's own collectives."""

import atexit
import weakref
from collections.abc import Callable
from typing import Any

from ._errors import RecipeError
from ._ranks import from_torch, torch_distributed

_PRIVATE: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
# A thread of gloo's that frees a tensor while Python exits would abort the process.
atexit.register(_PRIVATE.clear)


def _private_group(group: Any) -> Any:
    """A gloo group of the same ranks as `group`, which all of them must ask for together.

    It is made by hand because `new_group` needs the ranks outside `group` too, and changes the
    names of the groups that the program makes later.
    """
    distributed = torch_distributed()
    if not distributed:
        raise RecipeError("the ranks' process group has been destroyed")
    group = group or distributed.group.WORLD
    if group not in _PRIVATE:
        store, size = group.get_group_store(), group.size()
        # A store can outlive its group, and then holds the addresses of the last one.
        generation = (store.add("feedmill/joined", 1) - 1) // size
        store = distributed.PrefixStore(f"feedmill/{generation}", store)
        timeout = distributed.constants.default_pg_timeout
        _PRIVATE[group] = distributed.ProcessGroupGloo(store, group.rank(), size, timeout)
    return _PRIVATE[group]


def _largest(group: Any, numbers: list[int]) -> list[int]:
    import torch

    tensor = torch.tensor(numbers, dtype=torch.int64, device="cpu")
    _private_group(group).allreduce([tensor], torch.distributed.ReduceOp.MAX).wait()
    return tensor.tolist()


def find_peers(group: Any, place: tuple[int, int]) -> Callable[[list[int]], list[int]] | None:
    """The largest of each number over all ranks, if those are the ranks of torch's `group`."""
    distributed = torch_distributed()
    if not distributed or not distributed.is_gloo_available() or from_torch(group) != place:
        return None
    return lambda numbers: _largest(group, numbers)


def gather(text: str, group: Any = None) -> list[str]:
    """The `text` of every process in torch's `group`, by default all, which call this together."""
    if not torch_distributed():
        raise RecipeError("gathering the ranks' states needs `torch.distributed` to be initialized")
    import torch

    data = text.encode()
    [longest] = _largest(group, [len(data)])
    own = torch.frombuffer(bytearray(data.ljust(longest, b"\0")), dtype=torch.uint8)
    gathered = [torch.empty_like(own) for _ in range(_private_group(group).size())]
    _private_group(group).allgather([gathered], [own]).wait()
    return [part.numpy().tobytes().rstrip(b"\0").decode() for part in gathered]
