"""Pipelines: immutable lists of steps, built by parsing a recipe or by chaining methods."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from . import _literals, _native
from ._callers import Callers
from ._dictionary import Dictionary
from ._errors import RecipeError
from ._functions import REGISTERED, Function, as_step
from ._loader import Loader
from ._mistakes import explained, no_op, on_bad_arguments, public_names
from ._ops import Ops, ScenicOps
from ._python_steps import PythonSteps
from ._reports import Report, check, plan, profile
from ._show import Rows, State, show
from ._writing import Written, write

Dialect = Literal["big_vision", "scenic"]


@dataclass(frozen=True)
class _Recipe:
    """Recipe text, with the user's ops that it names."""

    text: str
    path: Path | None
    dialect: str
    functions: tuple[Function, ...]
    dictionaries: tuple[Dictionary, ...] = ()
    """Those that the text names in memory, where they must stay."""


@dataclass(frozen=True)
class _Joined:
    """A `mix` or `stages`, whose pipelines may hold records and functions that no text can name."""

    name: str
    pipelines: tuple[Pipeline, ...]
    keywords: tuple[tuple[str, str], ...]


_JOINING = ("mix", "stages")

_Part = _Recipe | _Joined | Function | tuple[Mapping[str, Any], ...]


def _build(part: _Part) -> _native.Pipeline:
    if isinstance(part, _Recipe):
        return _native.Pipeline(part.text, part.path, part.dialect, part.functions)
    if isinstance(part, _Joined):
        steps = [each._steps for each in part.pipelines]
        return _native.Pipeline.joining(part.name, steps, part.keywords)
    if isinstance(part, Function):
        return _native.Pipeline.from_function(part)
    return _native.Pipeline.from_records(part)


def _from_parts(parts: tuple[_Part, ...], steps: _native.Pipeline | None = None) -> Pipeline:
    pipeline = Pipeline.__new__(Pipeline)
    pipeline._parts = parts
    pipeline._steps = steps or functools.reduce(_native.Pipeline.then, map(_build, parts))
    return pipeline


class Pipeline(Ops):
    """Steps from raw files to batches. Each op is a method that returns a longer pipeline.

    `text` is a recipe, or the path of a `.mill` file. Names and arguments are checked here; files
    and models are found by `load`. Scenic's variants of ops are under `pipe.scenic`. Iterating
    over a pipeline loads it with the defaults.
    """

    __module__ = "feedmill"

    _parts: tuple[_Part, ...]
    _steps: _native.Pipeline

    def __init__(self, text: str | os.PathLike[str] = "", dialect: Dialect = "big_vision") -> None:
        path = None
        if not isinstance(text, str) or (
            text.lower().endswith(".mill") and not set(text) & set("|#\n")
        ):
            path = Path(text)
            text = _native.Pipeline.read_text(path)
        self._steps = _build(_Recipe(text, path, dialect, tuple(REGISTERED.values())))
        used = tuple(REGISTERED[name] for name in self._steps.step_names() if name in REGISTERED)
        self._parts = (_Recipe(text, path, dialect, used),)

    def then(
        self, text: str | os.PathLike[str] | Pipeline, dialect: Dialect = "big_vision"
    ) -> Pipeline:
        """Appends the steps of a recipe, or of another pipeline."""
        other = text if isinstance(text, Pipeline) else Pipeline(text, dialect)
        return _from_parts(self._parts + other._parts, self._steps.then(other._steps))

    def _step(self, name: str, args: Iterable[object], keywords: Mapping[str, object]) -> Pipeline:
        if name in _JOINING:
            named_values = tuple((k, _literals.literal(v)) for k, v in keywords.items())
            pipelines = tuple(_as_pipeline(name, each) for each in args)
            return self.then(_from_parts((_Joined(name, pipelines, named_values),)))
        held: list[Dictionary] = []

        def named(value: object) -> object:
            if name in REGISTERED or not isinstance(value, Dictionary):
                return value
            held.append(value)
            return value._words.name

        text = _literals.call(name, map(named, args), {k: named(v) for k, v in keywords.items()})
        step = Pipeline(text)
        step._parts = tuple(
            replace(part, dictionaries=tuple(held)) if isinstance(part, _Recipe) else part
            for part in step._parts
        )
        return self.then(step)

    def map(self, fn: Callable[..., Mapping[str, Any]]) -> Pipeline:
        """Replaces each record, or each batch, by what `fn` returns for it.

        The function sees all fields, must be pure, and may run twice on a record. One that takes
        `rng` gets a NumPy generator that belongs to this record, epoch and seed.
        """
        return self.then(_from_parts((as_step(fn, "map"),)))

    def filter(self, fn: Callable[..., object]) -> Pipeline:
        """Keeps the records for which `fn` is true. The rules of `map` apply; `where` is faster."""
        return self.then(_from_parts((as_step(fn, "filter"),)))

    def flat_map(self, fn: Callable[..., Iterable[Mapping[str, Any]]]) -> Pipeline:
        """Replaces each record by those that `fn` yields or returns for it, which may be none.

        The rules of `map` apply. Each new record gets its own draws in the steps that follow.
        """
        return self.then(_from_parts((as_step(fn, "flat_map"),)))

    def load(
        self,
        seed: int = 0,
        threads: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        group: Any = None,
        lanes: int | None = None,
        framework: Literal["numpy", "torch", "jax"] = "numpy",
        device: Any = None,
        errors: Literal["raise", "skip"] = "raise",
        restart: bool = False,
        workers: Literal["ray"] | None = None,
        memory: int | None = None,
        processes: int = 0,
    ) -> Loader:
        """Finds the files and models, checks the steps on the first records, and gives a loader.

        Args:
            seed: The root of every random draw; the same on all ranks.
            threads: Worker threads; by default this process's share of the cores.
            rank: This process's place among those that share the data. With `world_size`, it comes
                by default from `group`, `torch.distributed`, JAX, or the launcher.
            world_size: How many processes share the data.
            group: The data-parallel process group, under tensor parallelism.
            lanes: How many parts the data is dealt into: a multiple of the world size, by default a
                loaded state's number, else the world size. Only it and `seed` change the batches.
            framework: Whose arrays the batches hold.
            device: Where they are sent, while the step before runs. For JAX it may be a sharding.
            errors: "skip" drops a bad record, counts it and logs where it was.
            restart: Makes every loop replay the first epoch, as validation needs.
            workers: "ray" runs each of this rank's lanes on a node of the Ray cluster.
            memory: About how many bytes may be held ahead; by default 512 MiB, and no limit for
                images. It allows a thread for every 20 MiB, and never changes the batches.
            processes: Runs the Python steps in so many forked processes, and not on the threads.
                The global generators of Python, NumPy and torch are seeded there for each record.
        """
        return Loader(
            self,
            seed=seed,
            threads=threads,
            rank=rank,
            world_size=world_size,
            group=group,
            lanes=lanes,
            framework=framework,
            device=device,
            errors=errors,
            restart=restart,
            workers=workers,
            memory=memory,
            processes=processes,
        )

    def write(
        self,
        folder: str | os.PathLike[str],
        format: Literal["parquet", "jsonl", "jsonl.gz", "jsonl.zst", "npy", "megatron"] = "parquet",
        *,
        shard_bytes: int = 256 << 20,
        seed: int = 0,
        threads: int | None = None,
        rank: int = 0,
        world_size: int = 1,
        lanes: int | None = None,
        errors: Literal["raise", "skip"] = "raise",
        workers: Literal["ray"] | None = None,
        processes: int = 0,
    ) -> Written:
        """Writes the records as a data set that `read` opens. A last `batch` is left out.

        A shard appears whole or not at all, and the same call after a kill finishes the rest.

        Args:
            folder: A new or empty folder, local or in a bucket.
            format: "npy" holds numbers only, and is the fastest to read token ids from. "megatron"
                holds documents' ids, with their start and end tokens, as Megatron reads them.
            shard_bytes: About how many bytes a shard holds, before compression.
            seed: The root of every random draw.
            threads: Worker threads; by default all cores, or on Ray one for each task.
            rank: This process's place among those that share the work. No launcher sets it.
            world_size: How many processes share the work. The last completes the data set.
            lanes: How many parts the data is dealt into, each with its own shards. By default as
                many as the data set was begun with, else as there are ranks, or cores on Ray.
            errors: "skip" drops a bad record and logs where it was.
            workers: "ray" runs each lane as a task on the Ray cluster.
            processes: Runs the Python steps in so many processes, as for `load`.
        """
        places = {"rank": rank, "world_size": world_size, "lanes": lanes}
        shards = {"folder": folder, "format": format, "shard_bytes": shard_bytes}
        run = {"seed": seed, "threads": threads, "processes": processes, "errors": errors}
        return write(self, workers, **run, **places, **shards)

    def show(
        self,
        batch: int = 0,
        *,
        rows: Rows = None,
        state: State = None,
        out: str | os.PathLike[str] | None = None,
        steps: bool = False,
        seed: int | None = None,
        threads: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        lanes: int | None = None,
        errors: Literal["raise", "skip"] = "raise",
        processes: int = 0,
    ) -> None:
        """Draws a batch as the model will see it: in a notebook as a page, elsewhere as text.

        Args:
            batch: The one that the rank takes after this many others.
            rows: A count, a slice or "all"; by default 4 as text, 8 in a notebook, 32 in `out`.
            state: A state to count from, the list of all ranks', its JSON file, or the folder of
                a `feedmill.hf.Trainer` checkpoint.
            out: Writes an HTML page to this file instead.
            steps: Prints what each step made of each row. A page always has that.
            seed: The run's seed; by default the state's, else 0.
            threads: Worker threads; by default this process's share of the cores.
            rank: The rank that takes the batch; by default the state's, else 0.
            world_size: The run's; by default the state's, else 1. No launcher sets it.
            lanes: The run's; by default the state's, else the world size.
            errors: "skip" drops a bad record and logs where it was.
            processes: Runs the Python steps in so many processes, as for `load`.
        """
        numbers = {"batch": batch, "seed": seed, "threads": threads}
        numbers |= {"rank": rank, "world_size": world_size, "lanes": lanes}
        with PythonSteps(self._steps, processes) as placed:
            show(placed, numbers, rows=rows, state=state, out=out, unfolded=steps, errors=errors)

    def count(self, errors: Literal["raise", "skip"] = "raise", *, processes: int = 0) -> int:
        """Runs the pipeline on one lane, and returns how many records or batches it gives."""
        return self.load(rank=0, world_size=1, errors=errors, processes=processes)._total()

    def check(self, *, seed: int = 0, threads: int | None = None, processes: int = 0) -> Report:
        """Reads all of the data once, lists each bad record, and describes the rest.

        Bad records raise nothing. The report has these keys:

        - `ok`, `records`, `bad_records`, `seconds` and `warnings`.
        - `bad`, with each bad record's `path`, `line`, `step`, `cause` and `help`, and the `unit`
          that `line` counts.
        - `sources`, with each one's `source`, `stats`, `fields`, `lengths`, `spelt_out`,
          `duplicates` and `error`, and the field that counts as its `content`.
        """
        with PythonSteps(self._steps, processes) as placed:
            return check(placed, seed, threads)

    def plan(self, world_size: int = 1) -> Report:
        """Each source's tokens, share and epochs, and the steps of the run, stage by stage.

        Small sources and stored ids are counted. Others are estimated from a sample, and marked so.
        The report has these keys:

        - `world_size`, `batches` of all ranks, `steps`, `tokens`, `exact` and `warnings`. An
          endless run has `None` for its length.
        - `stages`, with each one's `batches`, `steps`, `tokens` and `sources`.
        - In each of those sources: `name`, `source`, `share`, `steps_per_epoch`, `epochs`,
          `total_epochs`, `exact`, and an epoch's `tokens` and its `records` before any filter.
        """
        return plan(self._steps, world_size)

    def profile(
        self,
        seconds: float = 5,
        *,
        seed: int = 0,
        threads: int | None = None,
        errors: Literal["raise", "skip"] = "raise",
    ) -> Report:
        """Runs for `seconds` or to the end, and gives each step's time and the bottleneck."""
        return profile(self._steps, seconds, seed, threads, errors)

    def explain(self) -> str:
        """The ops that the pipeline stands for, with the fields after each, as a recipe."""
        return self._steps.explain()

    @property
    def classes(self) -> list[str] | None:
        """The names of an image folder's classes in label order, or None if it has none."""
        return self._steps.classes()

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.load())

    def __str__(self) -> str:
        return str(self._steps)

    def __repr__(self) -> str:
        return f"Pipeline({self._steps.without_secrets()!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_parts, (self._parts,)

    if not TYPE_CHECKING:

        def __getattribute__(self, name: str) -> Any:
            if name in REGISTERED and name in vars(Ops):
                return self.__getattr__(name)
            return super().__getattribute__(name)

        def __getattr__(self, name: str) -> Callable[..., Pipeline]:
            if name in REGISTERED:
                return lambda *args, **keywords: self._step(name, args, keywords)
            if name == "set_epoch":
                Callers().check_data_set(world_size=1)
            elif name in public_names(Loader):
                help = f"write `loader = pipe.load()`, and then `loader.{name}`"
                raise AttributeError(f"`{name}` belongs to a loader, not a pipeline\nhelp: {help}")
            raise no_op(name, [*public_names(Pipeline), *REGISTERED])

        def __or__(self, other: object) -> Pipeline:
            raise RecipeError(
                "`|` joins steps only inside a recipe\nhelp: write `pipe.then(steps)`"
            )


def _report_bad_arguments_as_recipe_errors(ops: type, prefix: str) -> None:
    """Gives a mistake in an op's call the error that it gets in a recipe, and not a `TypeError`."""

    def parsed(name: str) -> Callable[..., Any]:
        return lambda self, /, *args, **keywords: self._step(prefix + name, args, keywords)

    for name in public_names(ops):
        if callable(method := getattr(ops, name)):
            setattr(
                ops,
                name,
                explained(method) if name in _JOINING else on_bad_arguments(method, parsed(name)),
            )


def _no_scenic_op(_: ScenicOps, name: str) -> Any:
    raise no_op(name, public_names(ScenicOps))


# Not by decorators, behind which some editors lose a method's signature.
for _name in ("then", "map", "filter", "flat_map", "load", "write", "show", "count"):
    setattr(Pipeline, _name, explained(getattr(Pipeline, _name)))
_report_bad_arguments_as_recipe_errors(Ops, "")
_report_bad_arguments_as_recipe_errors(ScenicOps, "scenic.")
if not TYPE_CHECKING:
    ScenicOps.__getattr__ = _no_scenic_op


def _as_pipeline(op: str, pipeline: object) -> Pipeline:
    if not isinstance(pipeline, Pipeline | str):
        kind, keyword = type(pipeline).__name__, "weights" if op == "mix" else "batches"
        raise RecipeError(
            f"`{op}` takes pipelines as separate arguments, then `{keyword}=`, "
            f"and is given a {kind}"
        )
    return Pipeline().then(pipeline)


read = Pipeline().read
"""Starts a pipeline from files. It has the arguments of the op `read`."""


@explained
def mix(
    *pipelines: Pipeline | str,
    weights: Sequence[float] | Literal["size"] | None = None,
    names: Sequence[str] | None = None,
    stop: Literal["all", "first"] = "all",
    temperature: float = 1.0,
    restart_changed: bool = False,
) -> Pipeline:
    """Interleaves pipelines in exact proportion: of records, or after a task of real tokens.

    A `shuffle` or `repeat` that follows applies to each of them. See `Pipeline.mix`.
    """
    return Pipeline().mix(
        *[*pipelines],  # With a bare `*pipelines`, Jedi leaves them out of the signature.
        weights=weights,
        names=names,
        stop=stop,
        temperature=temperature,
        restart_changed=restart_changed,
    )


@explained
def stages(*pipelines: Pipeline | str, batches: Sequence[int] = ()) -> Pipeline:
    """Runs pipelines of batches in turn. Each but the last gives so many `batches`, over all ranks.

    A source goes on where it was in an earlier stage. See `Pipeline.stages`.
    """
    return Pipeline().stages(*pipelines, batches=batches)


def from_records(records: Iterable[Mapping[str, Any]]) -> Pipeline:
    """A pipeline that starts from dicts of text, bytes, numbers, arrays, lists and dicts."""
    if isinstance(records, Mapping):
        help = 'write `from_records([{"text": "a"}, {"text": "b"}])`'
        raise RecipeError(
            f"`from_records` takes a dict for each record, not one dict\nhelp: {help}"
        )
    return _from_parts((tuple(records),))


@explained
def preprocess(
    text: str | Pipeline, dialect: Dialect = "big_vision", seed: int = 0
) -> Callable[[Mapping[str, Any]], dict[str, Any] | None]:
    """A function that runs a recipe's ops on one record, for inference and tests.

    Each call draws afresh. It returns `None` for a record that a filter drops.
    """
    return _native.Preprocessor(Pipeline().then(text, dialect)._steps, seed)
