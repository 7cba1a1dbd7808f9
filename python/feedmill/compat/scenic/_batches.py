"""The helpers with which Scenic's data sets finish their batches."""

import dataclasses
import importlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np


@dataclasses.dataclass(frozen=True)
class Dataset:
    """What a data set's function returns to Scenic's trainers."""

    train_iter: Any = None
    valid_iter: Any = None
    test_iter: Any = None
    meta_data: dict[str, Any] = dataclasses.field(default_factory=dict)
    train_ds: Any = None
    valid_ds: Any = None
    test_ds: Any = None
    train_multi_iter: Any = None
    valid_multi_iter: Any = None
    test_multi_iter: Any = None
    train_multi_ds: Any = None
    valid_multi_ds: Any = None
    test_multi_ds: Any = None


def _map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, Mapping):
        return {name: _map_leaves(function, value) for name, value in tree.items()}
    if isinstance(tree, list | tuple):
        items = [_map_leaves(function, item) for item in tree]
        return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)
    return None if tree is None else function(tree)


def _leaves(tree: Any) -> Iterator[Any]:
    """The leaves in JAX's order, which sorts a dict's keys."""
    if isinstance(tree, Mapping):
        tree = [tree[name] for name in sorted(tree)]
    if isinstance(tree, list | tuple):
        for item in tree:
            yield from _leaves(item)
    elif tree is not None:
        yield tree


def tf_to_numpy(batch: Any) -> Any:
    """The batch with a NumPy array for each leaf. Feedmill's own arrays are not copied."""
    return _map_leaves(np.asarray, batch)


def maybe_pad_batch(
    batch: dict[str, Any],
    train: bool,
    batch_size: int,
    pixel_level: bool = False,
    inputs_key: str | None = "inputs",
    batch_dim: int = 0,
) -> dict[str, Any]:
    """Pads a short batch with zeros, and adds `batch_mask`: 1.0 for real rows, 0.0 for padding.

    Args:
        batch: Arrays, in any nesting. A full batch is changed in place.
        train: Makes a short batch an error.
        batch_size: The rows of a full batch.
        pixel_level: Gives the mask all of the input's axes but the last, and lets it narrow a
            `batch_mask` that is there already.
        inputs_key: The field whose shape counts; with `None`, the first array.
        batch_dim: The axis of the rows.
    """
    if batch_dim < 0:
        raise ValueError(f"`batch_dim` must be 0 or more, not {batch_dim}")
    shape = (next(_leaves(batch)) if inputs_key is None else batch[inputs_key]).shape
    missing = batch_size - shape[batch_dim]
    if missing < 0 or (train and missing):
        advice = "; training needs `drop_remainder=True`" if missing > 0 else ""
        raise ValueError(f"the batch has {shape[batch_dim]} rows, not {batch_size}{advice}")
    if "batch_mask" in batch and not pixel_level:
        raise ValueError("the batch has a `batch_mask` already, which needs `pixel_level=True`")
    mask = np.ones(shape[:-1] if pixel_level else shape[: batch_dim + 1], np.float32)
    if not missing:
        batch.setdefault("batch_mask", mask)
        return batch

    def pad(array: Any) -> Any:
        return np.pad(array, [(0, missing * (axis == batch_dim)) for axis in range(array.ndim)])

    padded: dict[str, Any] = _map_leaves(pad, {"batch_mask": mask, **batch})
    return padded


def mixup(
    batch: dict[str, Any],
    alpha: float = 1.0,
    image_format: str = "NHWC",
    input_key: str = "inputs",
    label_key: str = "label",
    rng: Any = None,
) -> dict[str, Any]:
    """Blends each row's image and label with those of the reversed batch, by one weight.

    Args:
        batch: Arrays of NumPy or JAX. It is changed in place.
        alpha: The weight is drawn from Beta(alpha, alpha).
        image_format: The images' axes, of which `N` is that of the rows.
        input_key: The field of the images.
        label_key: The field of the labels, which are vectors.
        rng: A JAX key, which also works under `jit`, or a NumPy generator. Without it, the draw is
            from `np.random`.
    """
    images, labels = batch[input_key], batch[label_key]
    if labels.ndim < 2 or labels.shape[-1] == 1:
        raise ValueError(f"`{label_key}` must hold a vector for each row; `onehot` makes them")
    axis = image_format.find("N")
    if not 0 <= axis < images.ndim or images.shape[axis] != len(labels):
        raise ValueError(
            f"{image_format!r} must have `N` where images of shape {images.shape} have "
            f"their {len(labels)} rows"
        )
    weight: Any
    if rng is None or isinstance(rng, np.random.Generator):
        weight = float((rng or np.random).beta(alpha, alpha))
    else:
        weight = importlib.import_module("jax").random.beta(rng, alpha, alpha)
    partners = images[(slice(None),) * axis + (slice(None, None, -1),)]
    batch[input_key] = weight * images + (1 - weight) * partners
    batch[label_key] = weight * labels + (1 - weight) * labels[::-1]
    return batch


def shard(pytree: Any, n_devices: int | None = None) -> Any:
    """Splits each array's first axis over `n_devices`, by default JAX's local ones, for `pmap`."""
    count = importlib.import_module("jax").local_device_count() if n_devices is None else n_devices

    def split(array: Any) -> Any:
        if count < 1 or len(array) % count:
            raise ValueError(f"{len(array)} rows cannot be dealt evenly to {count} devices")
        return array.reshape(count, len(array) // count, *array.shape[1:])

    return _map_leaves(split, pytree)


def unshard(pytree: Any) -> Any:
    """Joins the first two axes of each array, which undoes `shard`."""
    return _map_leaves(lambda a: a.reshape(a.shape[0] * a.shape[1], *a.shape[2:]), pytree)
