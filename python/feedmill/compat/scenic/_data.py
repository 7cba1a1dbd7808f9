"""Scenic's way from a TFDS name to batches."""

from __future__ import annotations

import functools
import hashlib
import itertools
import logging
import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import Any

from ... import _native
from ..._errors import DataError, RecipeError
from ..._loader import Loader
from ..._pipeline import Pipeline, read
from ..._ranks import find_rank
from .._preprocessing import PreprocessFn, Record
from ._ops import filter_text_length

_log = logging.getLogger("feedmill")

_Folder = str | os.PathLike[str] | None


def _same(record: Record) -> Record:
    return record


def _hash(*parts: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:8], "little")


def _host() -> tuple[int, int]:
    """This host's number, and how many there are. JAX knows a TPU pod's without being told."""
    jax = sys.modules.get("jax")
    if jax and jax.process_count() > 1:
        return jax.process_index(), jax.process_count()
    return find_rank(None, None, None)


def _folder(dataset: str, data_dir: _Folder) -> str:
    """The folder of `name`, `name/config` or `name/config:1.*.*`, in its newest such version."""
    root = os.fspath(data_dir or os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets")
    name, _, version = dataset.partition(":")
    base = f"{root.rstrip('/')}/{name}"
    for config in ("", "*/"):
        found = _native.find_files(f"{base}/{config}{version or '*'}/dataset_info.json")
        folders = [path.removesuffix("/dataset_info.json") for path in found]
        folders = [f for f in folders if re.fullmatch(r"\d+\.\d+\.\d+", PurePosixPath(f).name)]
        configs = sorted({PurePosixPath(folder).parent.name for folder in folders})
        if len(configs) > 1:
            names = ", ".join(f"`{name}/{config}`" for config in configs)
            raise RecipeError(f"`{dataset}` has several configs\nhelp: name one of {names}")
        if folders:
            return max(folders, key=lambda f: [*map(int, PurePosixPath(f).name.split("."))])
    raise RecipeError(
        f"{root} holds no prepared data set `{dataset}`\nhelp: set `data_dir` or TFDS_DATA_DIR to "
        "the folder that has `name/1.0.0/dataset_info.json`; `tfds build` prepares one"
    )


def get_num_examples(dataset: str, split: str, data_dir: _Folder = None) -> int:
    """The records of a split such as `train[:90%]`, on all hosts. No record is read."""
    shards = _native.tfds_shards(_folder(dataset, data_dir), split)
    return sum(end - start for _, start, end in shards)


def _share(folder: str, term: str, host: int, hosts: int) -> list[str]:
    """This host's equal share of one term of a split, as a slice for each shard."""
    shards = _native.tfds_shards(folder, term)
    size, dropped = divmod(sum(end - start for _, start, end in shards), hosts)
    if dropped:
        _log.warning("%d records of %s are left out, so that all hosts get as many", dropped, term)
    slices, ahead = [], host * size
    for name, start, end in shards:
        first, last = start + max(ahead, 0), min(start + ahead + size, end)
        slices += [f"{name}[{first}:{last}]"] * (first < last)
        ahead -= end - start
    return slices


def get_dataset_tfds(
    dataset: str, split: str, shuffle_files: bool = True, data_dir: _Folder = None, seed: int = 0
) -> Pipeline:
    """The records of this host's share of a split. Images stay encoded."""
    folder, (host, hosts) = _folder(dataset, data_dir), _host()
    slices = [own for term in split.split("+") for own in _share(folder, term, host, hosts)]
    if not slices:
        raise RecipeError(f"`{split}` of `{dataset}` has fewer records than the {hosts} host(s)")
    if shuffle_files:
        slices.sort(key=functools.partial(_hash, int(seed)))
    return read(folder, split="+".join(slices))


class Batches:
    """Stands for a `tf.data.Dataset` of batches: each loop starts at the beginning.

    Each loop also draws and shuffles afresh, unless the batches are cached.
    """

    def __init__(self, pipeline: Pipeline, seed: int, replays: bool, **settings: Any) -> None:
        self.pipeline = pipeline
        """The steps, for this host's records alone."""
        self._seed, self._replays, self._settings = int(seed), replays, settings
        self._host = _host()[0]
        self._loops = itertools.count()

    def _load(self, loop: int, settings: dict[str, Any]) -> Loader:
        own = {"seed": _hash(self._seed, self._host, loop), "rank": 0, "world_size": 1}
        return self.pipeline.load(**{**own, **self._settings, **settings})

    def load(self, **settings: Any) -> Loader:
        """The first loop as a loader, which has a state. It takes `Pipeline.load`'s settings."""
        return self._load(0, settings)

    def __iter__(self) -> Iterator[Record]:
        return iter(self._load(0 if self._replays else next(self._loops), {}))

    def as_numpy_iterator(self) -> Iterator[Record]:
        """A new loop."""
        return iter(self)

    def take(self, count: int) -> Batches:
        """The first `count` batches."""
        return Batches(self.pipeline.take(count), self._seed, self._replays, **self._settings)


def distribute(
    dataset: Batches, dataset_service_address: str, processing_mode: str = "parallel_epochs"
) -> Batches:
    """The same batches, made on the Ray cluster that `ray.init` or `RAY_ADDRESS` names.

    The tf.data service's address and mode have no use there.
    """
    settings = {**dataset._settings, "workers": "ray"}
    return Batches(dataset.pipeline, dataset._seed, dataset._replays, **settings)


def make_pipeline(
    data: Pipeline,
    preprocess_fn: Callable[[Record], Record],
    batch_size: int,
    drop_remainder: bool,
    cache: str | bool | None = "loaded",
    repeats: int | None = None,
    repeat_after_batching: bool = False,
    shuffle_buffer_size: int | None = None,
    prefetch: int | str | None = 2,
    ignore_errors: bool = False,
    dataset_service_address: str | None = None,
    seed: int = 0,
) -> Batches:
    """Caches, shuffles, repeats, preprocesses and batches `data`, as `get_data` describes."""
    if cache not in ("loaded", "batched", False, None):
        raise ValueError(f'`cache` is "loaded", "batched" or None, not {cache!r}')

    def repeated(pipeline: Pipeline) -> Pipeline:
        if repeats == 0:
            return pipeline.take(0)
        return pipeline.repeat(None if repeats == -1 else repeats)

    if cache == "loaded":
        data = data.cache()
    if shuffle_buffer_size is not None:
        data = data.shuffle(shuffle_buffer_size)
    if not repeat_after_batching:
        data = repeated(data)
    if isinstance(preprocess_fn, PreprocessFn):
        data = data.then(preprocess_fn.pipeline)
    elif preprocess_fn is not _same:
        data = data.map(preprocess_fn)
    data = data.batch(batch_size, remainder="drop" if drop_remainder else "keep")
    if repeat_after_batching:
        # Without a `repeat` after it, a cache would serve only a later loop, which `replays` does.
        data = repeated(data.cache(freeze=True) if cache == "batched" else data)
    errors = "skip" if ignore_errors else "raise"
    batches = Batches(data, seed, replays=cache == "batched", errors=errors)
    return distribute(batches, dataset_service_address) if dataset_service_address else batches


def _filtered(data: Pipeline, keeps: Callable[[Record], object]) -> Pipeline:
    """The usual filter runs without Python."""
    if isinstance(keeps, functools.partial) and keeps.func is filter_text_length and not keeps.args:
        return data.filter_text_length(**keeps.keywords)
    return data.filter(keeps)


def get_data(
    dataset: str,
    split: str,
    batch_size: int,
    filter_fn: Callable[[Record], object] | None = None,
    preprocess_fn: Callable[[Record], Record] = _same,
    repeats: int | None = None,
    shuffle_buffer_size: int | None = None,
    prefetch: int | str | None = 2,
    cache: str | bool | None = "loaded",
    repeat_after_batching: bool = False,
    drop_remainder: bool = True,
    data_dir: _Folder = None,
    ignore_errors: bool = False,
    shuffle_files: bool = True,
    dataset_service_address: str | None = None,
    seed: int = 0,
) -> Batches:
    """The batches of this host's equal share of a prepared TFDS data set.

    Args:
        dataset: `name`, `name/config` or `name/config:version`.
        split: Such as `train[:90%]`.
        batch_size: The rows in a batch on this host.
        filter_fn: Whether to keep a record.
        preprocess_fn: Changes a record. One from `get_preprocess_fn` runs without Python.
        repeats: The number of epochs; endless by default.
        shuffle_buffer_size: Shuffles each epoch, with windows of about so many records.
        prefetch: Has no effect: the loader sets how far it works ahead.
        cache: "loaded" reads the filtered records into memory before the first batch. "batched"
            keeps the batches, so that each epoch replays the first. `None` streams.
        repeat_after_batching: Ends a batch with its epoch.
        drop_remainder: Drops a short last batch.
        data_dir: TFDS's folder or bucket; by default `TFDS_DATA_DIR` or `~/tensorflow_datasets`.
        ignore_errors: Drops and logs the records that fail.
        shuffle_files: Reads the shards in an order that the seed sets.
        dataset_service_address: If it is set and `split` holds "train", see `distribute`.
        seed: The root of every random draw.
    """
    data = get_dataset_tfds(dataset, split, shuffle_files, data_dir, seed)
    return make_pipeline(
        _filtered(data, filter_fn) if filter_fn else data,
        preprocess_fn,
        batch_size,
        drop_remainder,
        cache,
        repeats,
        repeat_after_batching,
        shuffle_buffer_size,
        prefetch,
        ignore_errors,
        dataset_service_address if "train" in split else None,
        seed,
    )


def _extract_wit_features(example: Any) -> list[Any]:
    """The ids of `knowledge` and `caption` and the `image` of a `tf.train.Example` or its bytes."""
    message = example if isinstance(example, bytes) else example.SerializeToString()
    features = _native.parse_example(message)
    if not features.get("image"):
        raise DataError("the example has no `image`")
    knowledge, caption = ([*map(int, features.get(name, ()))] for name in ("knowledge", "caption"))
    return [knowledge, caption, features["image"][0]]
