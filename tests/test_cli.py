"""The `feedmill` command."""

import json
import subprocess
import sys

import pytest

import feedmill as fm
from helpers import BERT, CORPUS, GPT2, MODERNBERT, ROOT, T5, digest, write

COMMAND = [sys.executable, "-m", "feedmill"]


def feedmill(*args):
    return subprocess.run([*COMMAND, *map(str, args)], capture_output=True, text=True, timeout=60)


def test_the_example_runs_and_sums_up_on_standard_error():
    result = feedmill("run", ROOT / "examples" / "bert.mill")
    assert (result.returncode, result.stdout) == (0, "")
    assert "from 4,000 records" in result.stderr
    assert "input_ids: int64[32, 128]" in result.stderr


def test_print_gives_the_batches_that_python_gets():
    steps = f"shuffle | repeat | bert('{BERT}', 32) | batch(4)"
    flags = ["--seed", 5, "--rank", 1, "--world-size", 2, "--lanes", 4, "--take", 3, "--print"]
    printed = [
        json.loads(line) for line in feedmill("run", steps, CORPUS, *flags).stdout.splitlines()
    ]
    loader = fm.read(CORPUS).then(steps).load(seed=5, rank=1, world_size=2, lanes=4)
    assert printed == [{k: v.tolist() for k, v in next(loader).items()} for _ in range(3)]


def test_exit_status_tells_bad_data_from_a_bad_call(tmp_path):
    path = write(tmp_path / "a.jsonl", '{"id": 1}\n{"id": \n{"id": NaN}')
    result = feedmill("run", "", path, "--print")
    assert (result.returncode, result.stdout) == (1, '{"id":1}\n')
    assert result.stderr.startswith(
        f"error: {path}, line 2, in `read`: the line ends where a value"
    )
    result = feedmill("run", "", path, "--print", "--errors", "skip")
    assert (result.returncode, result.stdout) == (0, '{"id":1}\n{"id":NaN}\n')
    assert f"skipped: {path}, line 2" in result.stderr
    assert feedmill("run", "", tmp_path / "*.txt").returncode == 1
    for call in [["run", "shufle", path], ["run", "absent.mill"], ["run"], ["ops", "brt"]]:
        assert feedmill(*call).returncode == 2


def test_a_closed_pipe_ends_an_endless_run_quietly():
    command = [*COMMAND, "run", "repeat", CORPUS, "--print"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.wait(30), process.stderr.read()) == (0, b"")


@pytest.mark.parametrize(
    "task",
    [
        f"bert('{BERT}', whole_word=True)",
        f"masked_lm('{MODERNBERT}', 64, document_ids=True)",
        f"causal_lm('{GPT2}', 64, dtype='int32')",
        f"span_corruption('{T5}', 64)",
    ],
)
def test_what_explain_prints_is_a_recipe_for_the_same_batches(task):
    steps = f"shuffle | {task} | batch(4)"
    explained = feedmill("explain", steps, CORPUS).stdout
    assert "| encode(" in explained
    assert "on the fast path" in explained
    assert digest(fm.Pipeline(explained)) == digest(fm.read(CORPUS).then(steps))


def test_ops_lists_and_describes():
    assert "span_corruption" in feedmill("ops").stdout
    assert feedmill("ops", "take").stdout.startswith("take(n)\n\nKeeps the first")
