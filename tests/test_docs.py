"""The manual: its samples run, its links lead somewhere, and its index is whole."""

import ast
import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

import feedmill as fm
from feedmill._functions import REGISTERED
from feedmill.compat import big_vision
from helpers import ROOT, write
from samples import FENCED, samples, write_files

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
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
    if isinstance(value, fm.Pipeline) and str(value).startswith(("read", "mix")):
        try:
            next(iter(value))
        except fm.DataError as error:
            if "no file matches" not in str(error):
                raise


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


@each_page
def test_the_samples_run(page, folder):
    names = {"fm": fm, "model": model}
    for sample in samples(page.read_text()):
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
                assert other in ("", "text", "json", "toml"), f"no test knows the fence {other}"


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


def test_only_a_marked_sample_or_one_with_a_url_is_left_out():
    page = "```python\na\n```\n<!-- needs a GPU -->\n```python\nb\n```\n\n```sh\ns3://c\n```\n"
    found = [(sample.line, sample.code, sample.runs) for sample in samples(page)]
    assert found == [(2, "a\n", True), (6, "b\n", False), (10, "s3://c\n", False)]
