"""Writes Python values as the literals of the recipe language."""

import json
import math
import os
from collections.abc import Iterable, Mapping

import numpy as np

from ._errors import RecipeError
from ._ops import Ops


def literal(value: object) -> str:
    """Recipe text that parses back to `value`."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    elif isinstance(value, os.PathLike):
        value = os.fspath(value)
    elif isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        value = np.dtype(value).name
    elif isinstance(value, type) and value in (str, int, float, bool):
        value = value.__name__

    if isinstance(name := getattr(value, "name_or_path", None), str):
        raise RecipeError(
            f"a step takes a model's name or path, not a {type(value).__name__}\n"
            f"help: write {literal(name)}; if you have changed it, the folder of `save_pretrained`"
        )

    if isinstance(value, Ops):
        return str(value)
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, float) and not math.isnan(value):
        return repr(value).replace("inf", "1e999")
    if value is None or isinstance(value, bool):
        return repr(value)
    if isinstance(value, int):
        return repr(int(value))
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{literal(k)}: {literal(v)}" for k, v in value.items()) + "}"
    if isinstance(value, tuple):
        return "(" + ", ".join(map(literal, value)) + ("," if len(value) == 1 else "") + ")"
    if isinstance(value, set | frozenset):
        return "[" + ", ".join(sorted(map(literal, value))) + "]"
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return "[" + ", ".join(map(literal, value)) + "]"
    # Bytes, or another library's URL, may hold secrets.
    shown = f"a URL of the type {type(value).__name__}" if "://" in repr(value) else repr(value)
    raise RecipeError(
        f"{shown} cannot be an argument of a step\n"
        "help: give text, numbers or lists of them; name a model by its hub name or its path"
    )


def _keyword(name: str) -> str:
    if not name.isidentifier():
        raise RecipeError(f"{name!r} cannot be a keyword of a step")
    return name


def call(name: str, args: Iterable[object], keywords: Mapping[str, object]) -> str:
    """A step as recipe text."""
    parts = [literal(arg) for arg in args]
    parts += [f"{_keyword(k)}={literal(v)}" for k, v in keywords.items()]
    return f"{name}({', '.join(parts)})"
