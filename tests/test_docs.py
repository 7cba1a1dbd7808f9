"""The manual: its samples run, its links lead somewhere, and its index is whole."""

import ast
import contextlib
import importlib
import os
import pkgutil
import re
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

import feedmill as fm
from feedmill import compat
from feedmill._functions import REGISTERED
from feedmill.compat import big_vision
from helpers import ROOT, write
from samples import FENCED, samples, write_files

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
NO_CODE = ("", "text", "json", "toml")
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


class Trained(Exception):
    """Ends a sample's training loop, which may be endless."""


def model(**batch):
    assert batch
    raise Trained


@pytest.fixture
def folder(tmp_path, monkeypatch, assets):
    """A user's home and working folder, with data in it."""
    write_files(tmp_path)
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(big_vision.Registry, "_entries", {})
    monkeypatch.chdir(tmp_path)
    with mock.patch.dict(REGISTERED):
        yield tmp_path


def take_a_batch(value):
    if isinstance(value, fm.Pipeline) and str(value).startswith(("read", "mix", "stages")):
        next(iter(value))


def run_python(sample, page, names):
    tree = ast.increment_lineno(ast.parse(sample.code, page), sample.line - 1)
    for statement in tree.body if sample.runs else []:
        if isinstance(statement, ast.Expr):
            take_a_batch(eval(compile(ast.Expression(statement.value), page, "eval"), names))
            continue
        with contextlib.suppress(Trained):
            exec(compile(ast.Module([statement], []), page, "exec"), names)
        for target in getattr(statement, "targets", []):
            take_a_batch(names.get(getattr(target, "id", None)))


def run_recipe(sample):
    pipe = fm.Pipeline(sample.code)
    if name := re.match(r"# (\S+\.mill)\n", sample.code):
        write(Path(name[1]), sample.code)
    if sample.runs:
        take_a_batch(pipe)


def run_commands(sample):
    lines = sample.code.replace("\\\n", " ").splitlines()
    prompt = "$ " if sample.language == "console" else ""
    for line in (line for line in lines if line.startswith(f"{prompt}feedmill ")):
        script = f'feedmill() {{ "$0" -m feedmill "$@"; }}\n{line.removeprefix(prompt)}'
        command = ["bash", "-c" if sample.runs else "-nc", script, sys.executable]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert result.returncode == 0, f"line {sample.line}: {line}\n{result.stderr}"


def run(sample, page, names):
    match sample.language:
        case "python":
            run_python(sample, page, names)
        case "mill":
            run_recipe(sample)
        case "sh" | "bash" | "console":
            run_commands(sample)
        case "rust":
            assert page.name in ("rust.md", "ARCHITECTURE.md"), "Rust's tests know no other"
        case other:
            assert other in NO_CODE, f"no test knows the fence {other}"


@contextlib.contextmanager
def stores(sample, folder, request):
    """Serves the folder `wiki` at the URLs that a sample names, so that it reaches nothing else."""
    is_run = sample.runs and sample.language not in NO_CODE
    places = set(re.findall(r"\w+://\w*", sample.code)) if is_run else set()
    assert places <= {"s3://bucket", "hf://datasets"}, f"line {sample.line}: no mock for {places}"
    if "s3://bucket" in places:
        bucket = request.getfixturevalue("s3").folder
        shutil.copytree(folder / "wiki", bucket / "wiki", dirs_exist_ok=True)
    # The mock has no models, so it is the hub for one sample only.
    with mock.patch.dict(os.environ) if "hf://datasets" in places else contextlib.nullcontext():
        if "hf://datasets" in places:
            files = {f"train/{file.name}": file.read_bytes() for file in folder.glob("wiki/*")}
            request.getfixturevalue("serve_hub")({"a" * 40: files}, {"main": "a" * 40})
        yield


@each_page
def test_the_samples_run(page, folder, request):
    names = {"fm": fm, "model": model}
    for sample in samples(page.read_text()):
        with stores(sample, folder, request):
            run(sample, page, names)


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", FENCED.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCED.sub("", page.read_text()))
    return re.findall(r'(?:\]\(|src=")(?!\w+://)([^)"#]*)#?([^)"]*)', prose)


@each_page
def test_the_links_lead_to_files_and_headings(page):
    for name, anchor in links(page):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


@each_page
def test_the_files_that_it_names_exist(page):
    named = r"(?<![\w/.-])(?:benches|crates|docs|examples|python|scripts|tests)/[\w./*-]*[\w*]"
    assert [name for name in re.findall(named, page.read_text()) if not any(ROOT.glob(name))] == []


@pytest.mark.parametrize("index", ["README.md", "docs/README.md"])
def test_each_page_is_in_the_index(index):
    index = ROOT / index
    listed = {(index.parent / name).resolve() for name, _ in links(index)}
    assert set(ROOT.glob("docs/*.md")) - listed - {index} == set()


def test_only_a_marked_sample_is_left_out():
    page = "```python\na\n```\n<!-- needs a GPU -->\n```python\nb\n```\n\n```sh\ns3://c\n```\n"
    found = [(sample.line, sample.code, sample.runs) for sample in samples(page)]
    assert found == [(2, "a\n", True), (6, "b\n", False), (10, "s3://c\n", True)]


def sections(page, level):
    """The text under each heading of a level, by its title."""
    parts = re.split(rf"(?m)^#{{{level}}} (.*)$", (ROOT / "docs" / page).read_text())
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def public(names):
    return {name for name in names if not name.startswith("_")}


def test_every_public_name_is_in_the_reference(shards):
    modules, entries, ops = sections("api.md", 2), sections("api.md", 3), sections("ops.md", 2)
    adapters = public(module.name for module in pkgutil.iter_modules(fm.__path__)) - {"compat"}
    assert set(modules) == {"feedmill", *(f"feedmill.{name}" for name in adapters)}
    assert set(fm.__all__) <= set(entries)
    # torchtitan is no dependency of these tests.
    for name in adapters - {"torchtitan"}:
        assert set(importlib.import_module(f"feedmill.{name}").__all__) <= set(entries)

    pipe = fm.read(shards)
    loader, words = pipe.load(), fm.Dictionary.from_tokens(["a"])
    tokenizer = fm.Tokenizer(ROOT / "examples/code/tokenizer.json")
    assert {f"scenic.{name}" for name in public(dir(pipe.scenic))} <= set(ops)
    for value in (pipe, loader, words, tokenizer):
        kind = type(value).__name__
        listed = set(re.findall(rf"(?m)^(?:#### {kind}\.|- `)(\w+)", entries[kind]))
        listed |= {*ops, "scenic"} if value is pipe else set()
        assert [name for name in public(dir(value)) - listed if hasattr(value, name)] == []
    assert [key for key in loader.stats() if f"`{key}`" not in entries["Loader"]] == []


def test_every_name_of_the_compatibility_modules_is_in_the_reference():
    listed = sections("compat.md", 2)
    for found in pkgutil.walk_packages(compat.__path__, "feedmill.compat."):
        if "._" not in found.name:
            names = vars(module := importlib.import_module(found.name))
            functions = [name for name in names if name.startswith("get_")]
            for name in getattr(module, "__all__", functions):
                assert f"`{name}`" in listed[found.name], found.name
