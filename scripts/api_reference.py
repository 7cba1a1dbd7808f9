"""The reference pages for the Python package, which `generate.py` writes from its docstrings.

It parses the source and imports nothing, since the adapters need frameworks that may be missing.
"""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent / "python"
NOTICE = "<!-- scripts/generate.py writes this page from the docstrings. -->"
MODULES = ["feedmill", "feedmill.torch", "feedmill.hf", "feedmill.lightning", "feedmill.torchtitan"]
FIRST = {"feedmill": ["read", "from_records", "mix", "stages", "Pipeline", "Loader"]}

Definition = tuple[ast.stmt, str]
"""A statement that defines a name, and its docstring."""


def file_of(path: Path) -> Path:
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


def parsed(file: Path) -> ast.Module:
    return ast.parse(file.read_text(encoding="utf-8"))


def definitions(body: list[ast.stmt]) -> dict[str, Definition]:
    """What a module or a class defines or imports, by name. The last of overloads wins."""
    found: dict[str, Definition] = {}
    for node, following in zip_longest(body, body[1:]):
        match node:
            case ast.FunctionDef(name) | ast.ClassDef(name):
                found[name] = node, ast.get_docstring(node) or ""
            case ast.AnnAssign(ast.Name(name)) | ast.Assign([ast.Name(name)]):
                text = following.value if isinstance(following, ast.Expr) else None
                doc = inspect.cleandoc(str(text.value)) if isinstance(text, ast.Constant) else ""
                found[name] = node, doc
            case ast.ImportFrom(names=aliases):
                found |= {alias.asname or alias.name: (node, "") for alias in aliases}
    return found


def resolved(file: Path, name: str) -> Definition | None:
    """Follows a name through the package's own imports. Names from Rust have no source here."""
    found = definitions(parsed(file).body).get(name) if file.exists() else None
    if found and isinstance(node := found[0], ast.ImportFrom):
        origin = file.parents[node.level - 1].joinpath(*(node.module or "").split("."))
        return resolved(file_of(origin), name)
    return found


def exported(module: ast.Module) -> list[str]:
    """The names in `__all__`, or else the module's functions and what it imports as `x as x`."""
    found = definitions(module.body)
    if "__all__" in found and isinstance(listed := found["__all__"][0], ast.Assign):
        return list(ast.literal_eval(listed.value))
    return [
        name
        for name, (node, _) in found.items()
        if not name.startswith("__")
        and (isinstance(node, ast.FunctionDef) or f"{name} as {name}" in ast.unparse(node))
    ]


def prose(doc: str) -> list[str]:
    """A docstring's paragraphs in Markdown, with its `Args:` as a list."""
    text, _, arguments = doc.partition("\n\nArgs:\n")
    arguments = re.sub(r"(?m)^(\w+):", r"- `\1`:", textwrap.dedent(arguments))
    return [part for part in (text, arguments.replace("\n    ", "\n  ")) if part]


def signature(name: str, function: ast.FunctionDef) -> str:
    """The call with its defaults. Editors show the types."""
    arguments = function.args
    arguments.args = [each for each in arguments.args if each.arg not in ("self", "cls")]
    for node in ast.walk(arguments):
        if isinstance(node, ast.arg):
            node.annotation = None
    call = f"{name}({ast.unparse(arguments)})".replace("'", '"')
    return f"```\n{textwrap.fill(call, 100, subsequent_indent='    ')}\n```"


def is_method(node: ast.stmt) -> bool:
    decorators = map(ast.unparse, getattr(node, "decorator_list", []))
    return isinstance(node, ast.FunctionDef) and "property" not in decorators


def entry(name: str, definition: Definition | None, level: int) -> Iterator[str]:
    """The paragraphs for a function, a constant, or a class with its members."""
    yield f"{'#' * level} {name}"
    if not definition:
        return
    node, doc = definition
    members = definitions(node.body) if isinstance(node, ast.ClassDef) else {}
    call = members.get("__init__", definition)[0]
    # Only `Pipeline.load` makes a `Loader`, and only the tools make a `Report`.
    if isinstance(call, ast.FunctionDef) and name not in ("Loader", "Report"):
        yield signature(name, call)
    yield from prose(doc)

    # The mixin's members only override those of Transformers' class.
    members = {k: v for k, v in members.items() if k[0] != "_" and name != "TrainerMixin"}
    callables = [k for k, (n, _) in members.items() if is_method(n) or isinstance(n, ast.ClassDef)]
    fields = [
        f"- `{key}`{text and ': ' + ' '.join(text.split())}"
        for key, (_, text) in members.items()
        if key not in callables
    ]
    if fields:
        yield "\n".join(fields)
    for key in callables:
        yield from entry(f"{name}.{key}", members[key], level + 1)


def api() -> str:
    parts = ["# Python API", NOTICE, "Each [op](ops.md) is also a method of `Pipeline`."]
    for name in MODULES:
        file = file_of(SOURCE.joinpath(*name.split(".")))
        module = parsed(file)
        names = list(dict.fromkeys([*FIRST.get(name, []), *exported(module)]))
        links = ", ".join(f"[`{each}`](#{each.lower()})" for each in names)
        summary = (ast.get_docstring(module) or "").split("\n\n")[0]
        parts += [f"## {name}", summary, links]
        parts += [part for each in names for part in entry(each, resolved(file, each), 3)]
    return "\n\n".join(parts) + "\n"


def compat() -> str:
    """Each module's names. One that several modules have is described at the first."""
    guides = "[big_vision and Scenic](big_vision.md), and [other libraries](other_libraries.md)"
    parts = ["# Compatibility modules", NOTICE, f"There are guides to moving from {guides}."]
    described = set()
    for file in sorted((SOURCE / "feedmill/compat").rglob("*.py")):
        path = file.relative_to(SOURCE).as_posix().removesuffix(".py").removesuffix("/__init__")
        if "/_" in path or not (names := exported(module := parsed(file))):
            continue
        parts.append(f"## {path.replace('/', '.')}")
        if "scripts/generate.py" in (doc := ast.get_docstring(module) or ""):
            listed = []
            for name in names:
                op = re.fullmatch(r"The op `(.*)`\.", (resolved(file, name) or (None, ""))[1])
                link = f" ([`{op[1]}`](ops.md#{op[1].replace('.', '')}))" if op else ""
                listed.append(f"`{name}`{link}")
            parts.append(", ".join(listed))
            continue
        parts += [*prose(doc), ", ".join(f"`{name}`" for name in names)]
        for name in names:
            found = resolved(file, name)
            text = found[1] if found else ""
            if text and not text.startswith("The op `") and (name, text) not in described:
                described.add((name, text))
                parts += entry(name, found, 3)
    return "\n\n".join(parts) + "\n"


def files() -> dict[str, str]:
    return {"docs/api.md": api(), "docs/compat.md": compat()}
