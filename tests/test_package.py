"""The package as an editor, a shell and `import` meet it."""

import inspect
import json
import subprocess
import sys

import jedi
import pytest

import feedmill as fm
from helpers import ROOT, python


def feedmill(*args):
    return subprocess.check_output([sys.executable, "-m", "feedmill", *args], text=True)


def test_import_loads_only_numpy_and_light_parts_of_the_standard_library():
    code = """
import sys, numpy
before = set(sys.modules)
import feedmill
print(*set(sys.modules) - before)
"""
    loaded = python(code).stdout.split()
    packages = {name.partition(".")[0] for name in loaded}
    assert packages - sys.stdlib_module_names <= {"feedmill", "numpy"}
    assert not packages & {"asyncio", "email", "http", "multiprocessing", "ssl", "unittest"}
    assert not {"numpy.random", "feedmill.compat"} & set(loaded)


def editing(line):
    project = jedi.Project(ROOT / "python")
    code = f'import feedmill as fm\npipe = fm.read("a").shuffle()\n{line}'
    return jedi.Script(code, project=project, environment=jedi.InterpreterEnvironment())


def test_an_editor_completes_every_op_with_its_arguments_and_doc():
    offered = {
        prefix + found.name: found
        for prefix in ("", "scenic.")
        for found in editing(f"pipe.{prefix}").complete()
    }
    for op in json.loads(feedmill("ops", "--json")):
        [signature] = offered[op["name"]].get_signatures()
        assert [param.name for param in signature.params] == [p["name"] for p in op["params"]]
        doc = " ".join(offered[op["name"]].docstring(raw=True).split())
        for text in [op["doc"], *(param["doc"] for param in op["params"])]:
            assert " ".join(text.split()) in doc, op["name"]


@pytest.mark.parametrize(
    "name", ["fm.read", "fm.mix", "fm.preprocess", "pipe.then", "pipe.load", "pipe.write"]
)
def test_an_editor_knows_the_other_calls(name):
    function = eval(name, {"fm": fm, "pipe": fm.Pipeline()})
    [signature] = editing(f"{name}(").get_signatures()
    assert [param.name for param in signature.params] == [*inspect.signature(function).parameters]
    assert signature.docstring(raw=True).splitlines()[0] == function.__doc__.splitlines()[0]


def test_an_editor_follows_a_chain_to_its_loader():
    found = editing('pipe.then("take(1)").batch(8).load().state').complete()
    assert [each.name for each in found] == ["state_dict"]


@pytest.mark.parametrize(
    ("line", "completed"),
    [
        ("feedmill expl", "explain"),
        ("feedmill run --world", "--world-size"),
        ("feedmill run --errors s", "skip"),
        ("feedmill run --format par", "parquet"),
        ("feedmill ops span_", "span_corruption"),
    ],
)
def test_bash_completes(line, completed):
    ask = """
COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
_feedmill feedmill "${COMP_WORDS[COMP_CWORD]}" "${COMP_WORDS[COMP_CWORD - 1]}"
echo "${COMPREPLY[@]}"
"""
    command = ["bash", "-s", *line.split()]
    script = feedmill("completions", "bash") + ask
    assert subprocess.check_output(command, input=script, text=True).split() == [completed]


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_other_shells_get_completions(shell):
    assert "world-size" in feedmill("completions", shell)
