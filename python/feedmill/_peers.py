"""How the ranks of `torch.distributed` talk, apart from the program's own collectives.

They use only what the job has shown to work. Gloo may fail on a cluster where NCCL works, so
without Gloo they use the store by which they found each other.
"""

import atexit
import json
import time
import weakref
import zlib
from collections.abc import Callable
from typing import Any

from ._errors import RecipeError
from ._ranks import from_torch, torch_distributed

# A `TCPStore` takes at most 8 MiB in one request.
_PIECE_BYTES = 4 << 20

# The seconds after a round for which rank 0 keeps the store up, so that the others get the result.
_LINGER = 1.0


class _OverGloo:
    """A gloo group of our own.

    It is made by hand because `new_group` needs the ranks outside the job's group too, and changes
    the names of the groups that the program makes later.
    """

    def __init__(self, store: Any, rank: int, size: int, timeout: Any) -> None:
        self._group = torch_distributed().ProcessGroupGloo(store, rank, size, timeout)

    def largest(self, numbers: list[int]) -> list[int]:
        import torch

        tensor = torch.tensor(numbers, dtype=torch.int64, device="cpu")
        self._group.allreduce([tensor], torch.distributed.ReduceOp.MAX).wait()
        return tensor.tolist()

    def gather(self, text: str) -> list[str]:
        import torch

        data = text.encode()
        [longest] = self.largest([len(data)])
        own = torch.frombuffer(bytearray(data.ljust(longest, b"\0")), dtype=torch.uint8)
        gathered = [torch.empty_like(own) for _ in range(self._group.size())]
        self._group.allgather([gathered], [own]).wait()
        return [part.numpy().tobytes().rstrip(b"\0").decode() for part in gathered]


class _OverStore:
    """In each round the ranks add their parts to one key, and the last to come combines them."""

    def __init__(self, store: Any, rank: int, size: int) -> None:
        self._store, self._rank, self._size = store, rank, size
        self._round, self._ended_at = 0, [0.0]
        if torch_distributed().get_rank() == 0:
            weakref.finalize(self, _linger, store, self._ended_at)

    def largest(self, numbers: list[int]) -> list[int]:
        return self._combine(numbers, lambda parts: [max(n) for n in zip(*parts, strict=True)])

    def gather(self, text: str) -> list[str]:
        return self._combine([self._rank, text], lambda parts: [own for _, own in sorted(parts)])

    def _combine(self, part: list[Any], combine: Callable[[list[Any]], list[Any]]) -> list[Any]:
        store, now = self._store, self._round
        self._round += 1
        store.append(f"{now}/parts", json.dumps(part) + "\n")
        if store.add(f"{now}/count", 1) == self._size:
            parts = [json.loads(line) for line in store.get(f"{now}/parts").splitlines()]
            self._publish(now, zlib.compress(json.dumps(combine(parts)).encode()))
        result = store.get(f"{now}/result")
        if result == b"long":
            result = store.get(f"{now}/long")
        self._ended_at[0] = time.monotonic()
        combined: list[Any] = json.loads(zlib.decompress(result))
        return combined

    def _publish(self, now: int, result: bytes) -> None:
        # All ranks have come to this round, so all have left the one before.
        for key in ("parts", "count", "result", "long"):
            self._store.delete_key(f"{now - 1}/{key}")
        if len(result) > _PIECE_BYTES:
            for start in range(0, len(result), _PIECE_BYTES):
                self._store.append(f"{now}/long", result[start : start + _PIECE_BYTES])
            result = b"long"
        self._store.set(f"{now}/result", result)


def _linger(store: Any, ended_at: list[float]) -> None:
    """Holds on to `store`, whose server may be in this process."""
    time.sleep(max(ended_at[0] + _LINGER - time.monotonic(), 0))


_LINKS: weakref.WeakKeyDictionary[Any, _OverGloo | _OverStore] = weakref.WeakKeyDictionary()
# A thread of gloo's that frees a tensor while Python exits would abort the process.
atexit.register(_LINKS.clear)


def _link(group: Any) -> _OverGloo | _OverStore:
    """A link among the ranks of `group`, which all of them must ask for together."""
    distributed = torch_distributed()
    if not distributed:
        raise RecipeError("the ranks' process group has been destroyed")
    group = group or distributed.group.WORLD
    if group not in _LINKS:
        store, rank, size = _store_of(group), group.rank(), group.size()
        # A store can outlive its group, and then holds the keys of the last one.
        generation = (store.add("feedmill/joined", 1) - 1) // size
        own = distributed.PrefixStore(f"feedmill/{generation}", store)
        if "cpu:gloo" in distributed.get_backend_config(group):
            _LINKS[group] = _OverGloo(own, rank, size, _timeout(store))
        else:
            _LINKS[group] = _OverStore(own, rank, size)
    return _LINKS[group]


def _store_of(group: Any) -> Any:
    if hasattr(group, "get_group_store"):
        return group.get_group_store()
    return torch_distributed().distributed_c10d._get_process_group_store(group)


def _timeout(store: Any) -> Any:
    """That of `init_process_group`, which torch gives to the store under all prefixes."""
    while hasattr(store, "underlying_store"):
        store = store.underlying_store
    return store.timeout


def find_peers(group: Any, place: tuple[int, int]) -> Callable[[list[int]], list[int]] | None:
    """The largest of each number over all ranks, if those are the ranks of torch's `group`."""
    if not torch_distributed() or from_torch(group) != place:
        return None
    return lambda numbers: _link(group).largest(numbers)


def gather(text: str, group: Any = None) -> list[str]:
    """The `text` of every process in torch's `group`, by default all, which call this together."""
    if not torch_distributed():
        raise RecipeError("gathering the ranks' states needs `torch.distributed` to be initialized")
    return _link(group).gather(text)
