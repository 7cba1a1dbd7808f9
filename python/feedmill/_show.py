"""Puts a drawn batch where the caller will see it: in a notebook, a terminal or a file."""

from __future__ import annotations

import json
import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from . import _native
from ._errors import RecipeError, StateError
from ._loader import _count, report

Rows = int | slice | Literal["all"] | None
State = Mapping[str, Any] | Sequence[Mapping[str, Any]] | str | os.PathLike[str] | None


def show(
    steps: _native.Pipeline,
    numbers: Mapping[str, int | None],
    *,
    rows: Rows,
    state: State,
    out: str | os.PathLike[str] | None,
    unfolded: bool,
    errors: str,
) -> None:
    notebook = _notebook()
    usual = 32 if out is not None else 8 if notebook else 4
    settings: dict[str, object] = {
        name: None if n is None and name != "batch" else _count(name, n)
        for name, n in numbers.items()
    }
    settings |= {"rows": _bounds(usual if rows is None else rows), "errors": str(errors)}
    view = _native.View(steps, settings | _state(state))
    report(view.notices, stacklevel=5)
    if out is not None:
        Path(out).write_text(view.page(), encoding="utf-8")
    elif notebook:
        forms = {"text/html": view.fragment(), "text/plain": view.text(100, False, unfolded)}
        notebook.display_pub.publish(forms)
    else:
        text = view.text(shutil.get_terminal_size((100, 24)).columns, _has_color(), unfolded)
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        print(text.encode(encoding, "backslashreplace").decode(encoding), end="")


def _notebook() -> Any:
    """IPython's shell, if it is a notebook's and not a terminal's."""
    ipython = sys.modules.get("IPython")
    shell = ipython.get_ipython() if ipython else None
    return shell if hasattr(shell, "kernel") else None


def _has_color() -> bool:
    unwanted = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return not unwanted and hasattr(sys.stdout, "isatty") and sys.stdout.isatty()


def _bounds(rows: int | slice | str) -> tuple[int | None, int | None]:
    if isinstance(rows, slice | range) and rows.step in (None, 1):
        stop = sys.maxsize if rows.stop is None else rows.stop
        return _count("rows", rows.start or 0), _count("rows", stop)
    if isinstance(rows, str) and rows == "all":
        return 0, sys.maxsize
    if isinstance(rows, str | slice | range):
        raise RecipeError(
            f'`rows` is a count, a slice such as `slice(16, 24)`, or "all", not {rows!r}'
        )
    return 0, _count("rows", rows)


def _state(state: State) -> dict[str, object]:
    if state is None or isinstance(state, str | os.PathLike):
        return {"state": None, "state_path": state}
    try:
        return {"state": json.dumps(state), "state_path": None}
    except (TypeError, ValueError) as error:
        raise StateError(f"this is no Feedmill state: {error}") from None
