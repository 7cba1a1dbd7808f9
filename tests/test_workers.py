"""A loader's place under a `DataLoader`'s workers, and under torchdata's `StatefulDataLoader`."""

import copy
import multiprocessing
import pickle

import pytest
from torch.utils.data import DataLoader

import feedmill as fm
from feedmill.torch import AllRanks
from helpers import column
from jobs.libraries import check_stateful_resumes

pytestmark = [
    pytest.mark.filterwarnings("ignore:This DataLoader will create"),
    pytest.mark.filterwarnings("ignore:'set_vital' is deprecated"),
]

PIPE = fm.from_records({"id": n} for n in range(14)).shuffle()


def with_workers(loader, **options):
    return DataLoader(loader, batch_size=None, num_workers=2, timeout=200, **options)


@pytest.mark.parametrize(
    "options", [{}, {"persistent_workers": True}, {"multiprocessing_context": "spawn"}]
)
def test_the_parent_does_not_pass_off_its_place_as_the_workers(options):
    loader = PIPE.batch(2).load(lanes=2)
    start, batches = loader.state_dict(), with_workers(loader, **options)
    next(iter(batches))
    asks = [fm.Loader.state_dict, fm.Loader.stats, fm.Loader.origins, pickle.dumps, copy.deepcopy]
    for ask in [*asks, iter, next, lambda loader: AllRanks(loader).state_dict()]:
        with pytest.raises(fm.StateError, match=r"processes=.*StatefulDataLoader"):
            ask(loader)
    loader.load_state_dict(start)
    assert loader.state_dict() == start
    if "persistent_workers" in options:
        with pytest.raises(fm.StateError, match="make a new `DataLoader`"):
            list(batches)
    assert column(with_workers(loader)) == column(PIPE.batch(2).load(lanes=2))


def test_a_worker_that_starts_after_the_parents_load_does_not_move_the_next_loop():
    loaded = multiprocessing.Event()
    loader = PIPE.batch(2).load(lanes=2)
    start = loader.state_dict()
    late = with_workers(loader, worker_init_fn=lambda _: loaded.wait(), persistent_workers=True)
    batches = iter(late)
    loader.load_state_dict(start)
    loaded.set()
    with pytest.raises(fm.StateError, match="make a new `DataLoader`"):
        next(batches)
    assert loader.state_dict() == start
    assert column(with_workers(loader)) == column(PIPE.batch(2).load(lanes=2))


@pytest.mark.parametrize("persistent", [False, True])
def test_a_loop_after_a_break_is_a_whole_epoch_or_an_error(persistent):
    plain = PIPE.batch(1).load(lanes=2)
    batches = with_workers(PIPE.batch(1).load(lanes=2), persistent_workers=persistent)
    next(iter(batches)), list(plain)
    assert column(batches) == column(plain)

    endless = with_workers(PIPE.repeat().batch(1).load(lanes=2), persistent_workers=persistent)
    next(iter(endless))
    with pytest.raises(fm.RecipeError, match=r"batches = iter\(dataloader\)"):
        next(iter(endless))


@pytest.mark.parametrize(
    ("ending", "lanes", "options"),
    [
        ("batch(3)", 1, {"num_workers": 0}),
        ("batch(3, 'drop')", 2, {"num_workers": 1}),
        ("batch(3)", 1, {"num_workers": 2}),
        ("batch(2, 'keep')", 3, {"num_workers": 3}),
        ("batch(3, 'pad')", 4, {"num_workers": 2, "persistent_workers": True}),
        ("repeat | batch(3)", 2, {"num_workers": 2}),
    ],
)
def test_a_stateful_dataloader_resumes_after_any_batch(ending, lanes, options):
    check_stateful_resumes(PIPE.then(ending), lanes, **options)


def test_a_stateful_dataloader_resumes_under_spawn():
    options = {"num_workers": 2, "multiprocessing_context": "spawn"}
    check_stateful_resumes(PIPE.repeat().batch(3), 2, places=slice(3, 4), **options)
