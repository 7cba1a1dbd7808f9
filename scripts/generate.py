"""Writes the ops' Python methods, `compat`'s modules and the manual's reference pages.

Run it after changing a docstring, or after changing an op's declaration and rebuilding. With
`--check` it only says whether it must run.
"""

import json
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import Any

import api_reference
import compat_modules

ROOT = Path(__file__).resolve().parent.parent
Op = dict[str, Any]

HEADER = '''"""A method for each op. scripts/generate.py writes this from the declarations."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from ._dictionary import Dictionary
    from ._pipeline import Pipeline

StrPath = str | os.PathLike[str]


def _changed(**keywords: tuple[object, object]) -> dict[str, object]:
    """Of (value, default) pairs, the values that are not their default."""
    return {k: v for k, (v, default) in keywords.items() if repr(v) != repr(default)}


class Ops:
    """The built-in ops, as the methods of `Pipeline`."""

    def _step(self, name: str, args: Iterable[object], keywords: Mapping[str, object]) -> Pipeline:
        raise NotImplementedError

    @property
    def scenic(self) -> ScenicOps:
        """The ops to which Scenic gives a meaning of its own, as in `pipe.scenic.resize(224)`."""
        return ScenicOps(self)
'''

SCENIC = '''

class ScenicOps:
    """The ops whose names start with `scenic.`."""

    def __init__(self, pipeline: Ops) -> None:
        self._step = pipeline._step
'''


def wrap(text: str, indent: int, hang: int = 0) -> str:
    """Paragraphs filled to the line length."""
    first, rest = " " * indent, " " * (indent + hang)
    fill = textwrap.TextWrapper(100, first, rest, break_on_hyphens=False).fill
    return "\n\n".join(fill(paragraph) for paragraph in text.split("\n\n"))


def method(op: Op) -> str:
    name, params = op["name"].removeprefix("scenic."), op["params"]
    signature, required, dicts = compat_modules.parameters(params)
    is_raw = any("\\" in part["doc"] for part in [op, *params])
    doc = wrap("r" * is_raw + '"""' + op["doc"], 8)
    if params:
        args = (wrap(f"{p['name']}: {p['doc']}", 12, 4) for p in params)
        doc += "\n\n        Args:\n" + "\n".join(args)
    positional = f"[{', '.join(required)}]"
    # Its size may be left out, but a recipe reads best as `batch(8)`.
    if op["name"] == "batch":
        positional, dicts = (
            "[] if size is None else [size]",
            compat_modules.parameters(params[1:])[2],
        )
    keywords = " | ".join(dicts) or "{}"
    return (
        f'\n    def {name}(self{signature and ", " + signature}) -> Pipeline:\n{doc}\n        """\n'
        f"        return self._step({op['name']!r}, {positional}, {keywords})\n"
    )


def python_module(ops: list[Op]) -> str:
    def methods(scenic: bool) -> str:
        return "".join(method(op) for op in ops if op["name"].startswith("scenic.") == scenic)

    return HEADER + methods(scenic=False) + SCENIC + methods(scenic=True)


def tidied(path: str, source: str) -> str:
    """The code, formatted, with its imports sorted and the unused ones gone."""
    for task in (["check", "--fix-only", "--select", "F401,I"], ["format"]):
        command = [sys.executable, "-m", "ruff", *task, "--quiet", "--stdin-filename", path]
        source = subprocess.check_output(command, input=source, encoding="utf-8", cwd=ROOT)
    return source


def cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")


def reference(ops: list[Op]) -> str:
    lines = ["# Ops", ""]
    lines += ["<!-- scripts/generate.py writes this page from the declarations in Rust. -->", ""]
    lines += ["Each op is a step in a [recipe](recipes.md) and a method of `Pipeline`.", ""]
    lines += ["| Op | Does |", "| --- | --- |"]
    for op in ops:
        name, summary = op["name"], op["doc"].split("\n\n")[0]
        lines += [f"| [`{name}`](#{name.replace('.', '')}) | {cell(summary)} |"]
    for op in ops:
        lines += [
            "",
            f"## {op['name']}",
            "",
            "```",
            wrap(op["signature"], 0, 4),
            "```",
            "",
            op["doc"],
        ]
        if op["params"]:
            lines += ["", "| Argument | Meaning |", "| --- | --- |"]
            lines += [f"| `{p['name']}` | {cell(p['doc'])} |" for p in op["params"]]
    return "\n".join(lines) + "\n"


def update(files: dict[str, str]) -> bool:
    """Writes the files, or with `--check` says whether they are up to date."""
    for name, text in files.items():
        path = ROOT / name
        if "--check" not in sys.argv:
            path.parent.mkdir(exist_ok=True)
            path.write_text(text, encoding="utf-8")
        elif not path.exists() or path.read_text(encoding="utf-8") != text:
            print(f"{name} is out of date: run scripts/generate.py", file=sys.stderr)
            return False
    return True


def main() -> int:
    ops = json.loads(subprocess.check_output([sys.executable, "-m", "feedmill", "ops", "--json"]))
    code = {"python/feedmill/_ops.py": python_module(ops), **compat_modules.files(ops)}
    files = {path: source and tidied(path, source) for path, source in code.items()}
    files["docs/ops.md"] = reference(ops)
    # The last pages are made from the source, which includes the files above.
    return 0 if update(files) and update(api_reference.files()) else 1


if __name__ == "__main__":
    sys.exit(main())
