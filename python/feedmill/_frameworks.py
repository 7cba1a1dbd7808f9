"""Turns NumPy batches into a framework's, on the device that is asked for."""

import contextlib
import ctypes
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import DataError, RecipeError

Batch = dict[str, Any]

_MASKS = ("attention_mask", "full_attention", "sliding_attention")

# The driver's function that sets a thread's mode of stream capture, which torch does not offer.
_CAPTURE_MODE = {
    "cuda": ("libcuda.so.1", "cuThreadExchangeStreamCaptureMode"),
    "hip": ("libamdhip64.so", "hipThreadExchangeStreamCaptureMode"),
}
_RELAXED = 2


def need(module: str, user: str) -> Any:
    """Imports an optional dependency, or says that `user` needs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise RecipeError(f"`{user}` needs {module}: `pip install {module}`") from error


def _map_arrays(change: Callable[[str, NDArray[Any]], Any], value: Any, name: str = "") -> Any:
    """`value` with each array changed, which is given with the name of the field that holds it."""
    if isinstance(value, np.ndarray):
        return change(name, value)
    if isinstance(value, dict):
        return {key: _map_arrays(change, item, key) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_map_arrays(change, item, name) for item in value)
    return value


class Converter:
    """Makes a framework's batch in two steps, the first of which may run on another thread."""

    transfers = False
    """Whether `send` moves data to a device, and so is worth starting early."""

    def prepare_thread(self) -> None:
        """Is called on the thread that will send batches early."""

    def send(self, batch: Batch) -> Any:
        """Wraps the arrays, and starts their transfer."""
        return _map_arrays(self._array, batch)

    def receive(self, sent: Any) -> Batch:
        """The batch, which the caller's thread may use at once."""
        batch: Batch = sent
        return batch

    def _array(self, name: str, array: NDArray[Any]) -> Any:
        raise NotImplementedError


class _Torch(Converter):
    def __init__(self, torch: Any, device: Any) -> None:
        self._torch, self._device = torch, device

    def _array(self, name: str, array: NDArray[Any]) -> Any:
        tensor = self._torch.from_numpy(array)
        # Torch's losses refuse labels of any other integer type.
        if tensor.dtype is self._torch.int32 and name.endswith(("labels", "label")):
            tensor = tensor.long()
        tensor = self._move(tensor)
        if name in _MASKS and tensor.ndim > 2 and tensor.dtype is self._torch.float32:
            from ._attention_mask import AttentionMask

            return tensor.as_subclass(AttentionMask)
        return tensor

    def _move(self, tensor: Any) -> Any:
        return tensor if self._device is None else tensor.to(self._device)


class _Cuda(_Torch):
    """Copies from pinned memory on a stream of its own, so that a copy waits for no kernel."""

    transfers = True

    def __init__(self, torch: Any, device: Any) -> None:
        if not torch.cuda.is_available():
            raise RecipeError(f"`device` is {device}, but torch finds no GPU")
        # The current device is a setting of the thread.
        index = torch.cuda.current_device() if device.index is None else device.index
        super().__init__(torch, torch.device("cuda", index))
        self._stream = torch.cuda.Stream(self._device)

    def prepare_thread(self) -> None:
        # While any thread captures a CUDA graph, the others may not allocate unless they say so.
        library, function = _CAPTURE_MODE["hip" if self._torch.version.hip else "cuda"]
        with contextlib.suppress(OSError, AttributeError):
            getattr(ctypes.CDLL(library), function)(ctypes.byref(ctypes.c_int(_RELAXED)))

    def _move(self, tensor: Any) -> Any:
        # Torch keeps the pinned block from being used again until the copy is done.
        return tensor.pin_memory().to(self._device, non_blocking=True)

    def send(self, batch: Batch) -> Any:
        tensors = []

        def move(name: str, array: NDArray[Any]) -> Any:
            tensors.append(self._array(name, array))
            return tensors[-1]

        with self._torch.cuda.device(self._device), self._torch.cuda.stream(self._stream):
            return _map_arrays(move, batch), tensors, self._stream.record_event()

    def receive(self, sent: tuple[Batch, list[Any], Any]) -> Batch:
        batch, tensors, copied = sent
        stream = self._torch.cuda.current_stream(self._device)
        stream.wait_event(copied)
        for tensor in tensors:
            # Otherwise a later batch could take its memory while the step's kernels are queued.
            tensor.record_stream(stream)
        return batch


def lists_images(batch: Batch) -> bool:
    """Whether a batch of `chat` has fields that do not go by rows, as for Qwen and Gemma."""
    if "mm_token_type_ids" in batch:
        return True
    keys = ("pixel_values", "token_type_ids", "labels")
    if "bbox" in batch or not all(key in batch for key in keys):
        return False
    return bool(batch["labels"].shape == batch["token_type_ids"].shape)


class _Jax(Converter):
    def __init__(self, jax: Any, device: Any) -> None:
        if device is not None and not isinstance(device, jax.Device | jax.sharding.Sharding):
            raise RecipeError(f"for JAX, `device` is a device or a sharding, not {device!r}")
        self._jax, self._device, self.transfers = jax, device, device is not None

    def send(self, batch: Batch) -> Any:
        if isinstance(self._device, self._jax.sharding.Sharding) and lists_images(batch):
            raise RecipeError(
                "this model's images and positions do not go by rows, so no one sharding suits them"
                "\nhelp: leave `device` out, and place each field with `jax.device_put`"
            )
        return super().send(batch)

    def _array(self, name: str, array: NDArray[Any]) -> Any:
        jax, place = self._jax, self._device
        dtype = jax.dtypes.canonicalize_dtype(array.dtype)
        if dtype != array.dtype and dtype.kind in "iu":
            wide, array = array, array.astype(dtype)
            if not np.array_equal(wide, array):
                raise DataError(
                    f"`{name}` holds {wide[wide != array].flat[0]}, which JAX would cut to {dtype}"
                    '\nhelp: drop the field, or call `jax.config.update("jax_enable_x64", True)`'
                )
        # Flash attention's bounds have no axis of rows, and describe this process's rows alone.
        if name.startswith("cu_seq_lens") and isinstance(place, jax.sharding.Sharding):
            return jax.device_put(array)
        if isinstance(place, jax.sharding.NamedSharding) and len(place.spec) > array.ndim:
            spec = jax.sharding.PartitionSpec(*place.spec[: array.ndim])
            place = jax.sharding.NamedSharding(place.mesh, spec, memory_kind=place.memory_kind)
        if isinstance(place, jax.sharding.Sharding) and not place.is_fully_addressable:
            return jax.make_array_from_process_local_data(place, array)
        return jax.device_put(array, place)


def converter(framework: str, device: Any) -> Converter | None:
    """What turns a NumPy batch into the framework's, unless that is NumPy."""
    if framework == "jax":
        return _Jax(need("jax", 'framework="jax"'), device)
    if framework == "torch":
        torch = need("torch", 'framework="torch"')
        try:
            device = None if device is None else torch.device(device)
        except (RuntimeError, TypeError) as error:
            raise RecipeError(f"`device` is no device of torch's: {error}") from None
        return (_Cuda if device is not None and device.type == "cuda" else _Torch)(torch, device)
    if framework != "numpy":
        raise RecipeError(f'`framework` is "numpy", "torch" or "jax", not {framework!r}')
    if device is not None:
        raise RecipeError('`device` needs `framework="torch"` or `"jax"`')
    return None
