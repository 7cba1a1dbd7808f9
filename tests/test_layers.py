"""The arrows of ARCHITECTURE.md: between the crates, and between each one's top-level modules."""

import graphlib
import re

import pytest
import tomllib

from helpers import ROOT

CRATES = sorted(ROOT.glob("crates/*"))
LAYERS = ["core", "storage text image page", "formats", "op", "ops engine", "feedmill", "cli", "py"]


def layer(crate):
    name = crate.removeprefix("feedmill-")
    return next(at for at, names in enumerate(LAYERS) if name in names.split())


@pytest.mark.parametrize("crate", CRATES, ids=lambda crate: crate.name)
def test_a_crate_depends_only_on_those_below_it(crate):
    needs = tomllib.loads((crate / "Cargo.toml").read_text())["dependencies"]
    ours = [name for name in needs if name.startswith("feedmill")]
    assert [name for name in ours if layer(name) >= layer(crate.name)] == []


def code(path):
    """A file without its comments and its tests."""
    return re.sub(r"//.*", "", path.read_text()).split("#[cfg(test)]\nmod tests {")[0]


def first_names(path):
    """The first segment of each path in `a::b` or `{a::b, c::{d, e}}`."""
    if not path.startswith("{"):
        return re.findall(r"^\w+", path)
    inner = path[1 : path.index(";")].rstrip()[:-1]
    while "{" in inner:
        inner = re.sub(r"\{[^{}]*\}", "", inner)
    return re.findall(r"(?:^|,)\s*(\w+)", inner)


def module_graph(source):
    files = [path for path in source.rglob("*.rs") if path.name != "tests.rs"]
    tops = {path: path.relative_to(source).parts[0].removesuffix(".rs") for path in files}
    homes = {name: name for name in tops.values() if name not in ("lib", "main")}
    for module, names in re.findall(
        r"use (?:self::|crate::)?(\w+)::([^;]*);", code(source / "lib.rs")
    ):
        if module in homes:
            homes = dict.fromkeys(re.findall(r"\w+", names), module) | homes
    graph = {}
    for path, top in tops.items():
        depth = len(path.relative_to(source).parts) - (path.name == "mod.rs")
        text, root = code(path), rf"(?<![\w:$])(?:crate::|(?:super::){{{depth}}})"
        starts = [found.end() for found in re.finditer(root, text)]
        used = {homes.get(name) for at in starts for name in first_names(text[at:])}
        graph.setdefault(top, set()).update(used - {top, None})
    return graph


@pytest.mark.parametrize("crate", CRATES, ids=lambda crate: crate.name)
def test_top_level_modules_form_no_cycle(crate):
    graph = module_graph(crate / "src")
    assert any(graph.values())
    graphlib.TopologicalSorter(graph).prepare()
