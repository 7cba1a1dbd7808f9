"""Real ranks under torchrun and gloo: killed, and resumed from a distributed checkpoint."""

import itertools
import json
from collections import Counter

import pytest

from helpers import write_jsonl
from jobs.ranks import ENDINGS, KILLED_AT, SAVED_AT, STEPS, ids, pipeline
from launch import torchrun

pytestmark = pytest.mark.filterwarnings("ignore:the lanes are uneven")

FILES = {"a.jsonl": range(3), "b.jsonl.gz": range(3, 300), "c.jsonl": range(300, 700)}
GOOD = [n for n in range(700) if n < 500 or n % 3]


def logs(folder, ranks):
    return [json.loads((folder / f"{rank}-of-{ranks}.log").read_text()) for rank in range(ranks)]


def in_turn(ranks):
    """The batches of all ranks, step by step. Each rank must have as many."""
    return [batch for step in zip(*ranks, strict=True) for batch in step]


def unbroken(folder, ending, steps=None):
    loaders = [pipeline(folder, ending).load(rank=rank, world_size=4) for rank in range(4)]
    return in_turn(map(ids, itertools.islice(loader, steps)) for loader in loaders)


@pytest.fixture(scope="module")
def killed(tmp_path_factory):
    """The folder of a run on four ranks. They first check that voting equals counting."""
    folder = tmp_path_factory.mktemp("run")
    for name, numbers in FILES.items():
        write_jsonl(folder / name, [{"id": n, "good": n in GOOD} for n in numbers])
    status, _, errors = torchrun(4, "tests/jobs/ranks.py", folder, "first", check=False)
    assert status != 0 and "SIGKILL" in errors and len(list(folder.glob("*.log"))) == 4, errors
    return folder


def before_the_checkpoint(folder, ending):
    return in_turn(log[ending][:SAVED_AT] for log in logs(folder, 4))


def test_ranks_that_vote_see_the_batches_of_ranks_that_count(killed):
    for ending in ENDINGS:
        seen = in_turn(log[ending] for log in logs(killed, 4))
        assert seen == unbroken(killed, ending, KILLED_AT)


def test_resumed_on_two_ranks_the_batches_are_those_of_an_unbroken_run(killed):
    torchrun(2, "tests/jobs/ranks.py", killed, "resume")
    for ending in ENDINGS:
        seen = before_the_checkpoint(killed, ending) + in_turn(
            log[ending] for log in logs(killed, 2)
        )
        steps = SAVED_AT + STEPS // 2 if ending == "endless" else None
        assert seen == unbroken(killed, ending, steps)
        assert ending != "pad" or sorted(itertools.chain(*seen)) == GOOD


def test_resumed_on_three_ranks_nothing_is_lost_or_repeated(killed):
    torchrun(3, "tests/jobs/ranks.py", killed, "resume")
    after = logs(killed, 3)
    seen = {
        ending: before_the_checkpoint(killed, ending) + in_turn(log[ending] for log in after)
        for ending in ENDINGS
    }
    assert sorted(itertools.chain(*seen["pad"])) == GOOD
    kept = [*itertools.chain(*seen["drop"])]
    assert len(set(kept)) == len(kept) > len(GOOD) - 2 * 3 * 4 and set(kept) <= set(GOOD)
    # Cut to two epochs, the rest of the endless run must complete exactly those.
    counts = Counter(itertools.chain(*seen["endless"]))
    source = pipeline(killed, "repeat(2) | batch(4, 'keep')")
    for rank in range(3):
        loader = source.load(rank=rank, world_size=3)
        loader.load_state_dict(after[0]["states"], strict=False)
        counts.update(itertools.chain(*map(ids, loader)))
    assert counts == dict.fromkeys(GOOD, 2)


def test_ranks_vote_and_gather_their_states_where_gloo_cannot_work():
    torchrun(2, "tests/jobs/without_gloo.py", "fake")


def test_the_example_goes_on_from_its_checkpoint_on_another_number_of_ranks(tmp_path):
    _, first, _ = torchrun(2, "examples/train_torchrun.py", tmp_path, 5)
    _, second, _ = torchrun(1, "examples/train_torchrun.py", tmp_path, 10)
    [(_, five, _, early), (_, ten, _, late)] = map(str.split, (first + second).splitlines())
    assert (five, ten) == ("5:", "10:") and float(late) < float(early)
