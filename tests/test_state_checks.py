"""A state that cannot be trusted is refused, and one that can is not."""

import itertools
import json
import shutil

import pytest

import feedmill as fm
from helpers import column, write_jsonl


def numbered(n):
    return fm.from_records({"id": i} for i in range(n))


def states_after(pipe, steps, state=None, **options):
    """The state of each rank, after its number of `steps`."""
    states = []
    for rank, count in enumerate(steps):
        loader = pipe.load(rank=rank, world_size=len(steps), **options)
        if state:
            loader.load_state_dict(state)
        loader.advance(count)
        states.append(loader.state_dict())
    return states


def edits(value):
    """The value with one number or truth value changed, in each possible place."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            for edited in edits(value[key]):
                copy = value.copy()
                copy[key] = edited
                yield copy
    elif isinstance(value, bool):
        yield not value
    elif isinstance(value, int | float):
        yield from [value + 1, value - 1]


def test_any_edit_to_a_state_is_refused(shards):
    pipe = (
        fm.mix(fm.read(shards), numbered(9), weights=[5, 2]).keep("id").shuffle().repeat().batch(4)
    )
    [state], loader = states_after(pipe, [3]), pipe.load()
    assert len(list(edits(state))) > 100
    for edited in [*edits(state), {k: v for k, v in state.items() if k != "checksum"}]:
        with pytest.raises(fm.StateError):
            loader.load_state_dict(edited)
    loader.load_state_dict(json.loads(json.dumps(state, sort_keys=True, indent=1)))
    assert loader.state_dict() == state


def test_a_state_without_a_checksum_may_not_pass_the_end_of_its_group(shards):
    pipe = fm.read(shards).shuffle().repeat().batch(4)
    [state] = states_after(pipe, [3])
    state |= {"version": 1, "checksum": None}
    pipe.load().load_state_dict(state)
    state["cursors"][0]["position"]["jobs"][0]["open"]["rows"] = 51
    with pytest.raises(fm.StateError, match="more rows than its open group holds"):
        pipe.load().load_state_dict(state)


@pytest.mark.parametrize("world_size", [1, 2, 3])
@pytest.mark.parametrize("steps", ["repeat | batch(2)", "batch(2, 'keep')", "batch(2, 'pad')"])
def test_a_list_from_different_steps_is_refused(steps, world_size):
    pipe = numbered(100).shuffle().then(steps)
    stale, loader = states_after(pipe, [4, 5], lanes=4), pipe.load(rank=0, world_size=world_size)
    with pytest.raises(fm.StateError, match="rank 1 is 1 step ahead of rank 0"):
        loader.load_state_dict(stale)
    loader.load_state_dict(stale, strict=False)


def test_steps_are_counted_through_rescales_that_leave_the_ranks_uneven():
    pipe, state = numbered(100).shuffle().repeat().batch(2), None
    for steps in [[1] * 4, [2] * 8, [2] * 8, [3] * 2, [1] * 8]:
        state = states_after(pipe, steps, state, lanes=8)
    stale = states_after(pipe, [1] * 7 + [2], state, lanes=8)
    with pytest.raises(fm.StateError, match="different steps"):
        pipe.load().load_state_dict(stale)


def test_a_rank_that_has_ended_may_be_behind(tmp_path):
    write_jsonl(tmp_path / "a.jsonl", [{"id": n, "pad": "x" * 200 * (n < 5)} for n in range(50)])
    pipe = fm.read(tmp_path).keep("id").batch(1, "keep")
    loader = pipe.load()
    loader.load_state_dict(states_after(pipe, [20, 20]))
    assert 0 < len(column(loader)) < 30


def test_a_take_of_batches_moves_to_a_world_size_that_does_not_divide_it():
    pipe = numbered(1000).shuffle().repeat().batch(2).take(40)
    state, ranks = states_after(pipe, [1] * 8), [pipe.load(rank=r, world_size=7) for r in range(7)]
    for rank in ranks:
        rank.load_state_dict(state)
    assert [len(list(rank)) for rank in ranks] == [32 // 7] * 7
    assert [len(list(pipe.load(rank=rank, world_size=7))) for rank in range(7)] == [40 // 7] * 7


@pytest.mark.parametrize("steps", ["batch(8)", "batch(8, 'drop')"])
def test_a_take_of_less_than_one_step_says_so(steps):
    with pytest.raises(fm.RecipeError, match="3 batches, which is no step for 6 ranks"):
        numbered(100).repeat().then(steps).take(3).load(rank=0, world_size=6)


@pytest.mark.parametrize(("remainder", "counts"), [("keep", [1, 1, 0, 0]), ("pad", [1] * 4)])
def test_such_a_take_runs_where_the_ranks_need_no_whole_step(remainder, counts):
    pipe = numbered(100).repeat().batch(8, remainder).take(2)
    assert [len(list(pipe.load(rank=rank, world_size=4))) for rank in range(4)] == counts


def shard(folder, at):
    ids = range(100 * at, 100 * at + 10 + at)
    return write_jsonl(folder / f"{at}.jsonl", [{"id": n} for n in ids])


def without(*names):
    return lambda folder: [(folder / f"{name}.jsonl").unlink() for name in names] and folder


CHANGES = {
    "the first shard is removed": without(1),
    "all but the last are removed": without(*range(1, 12)),
    "the last is removed": without(12),
    "one is put in front": lambda folder: shard(folder, 0).parent,
    "the first is rewritten": lambda f: write_jsonl(f / "1.jsonl", [{"id": 7}]).parent,
    "a narrower pattern": lambda folder: folder / "{4..9}.jsonl",
    "it is spelt otherwise": lambda folder: f"./{without(1, 2)(folder).name}",
    "it moves too": lambda folder: without(1)(folder.rename(folder.with_name("moved"))),
    "it moves, and loses both ends": lambda folder: without(1, 10, 11, 9)(
        folder.rename(folder.with_name("moved"))
    ),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("nested", [False, True])
def test_a_changed_source_of_a_mix_starts_again_only_if_asked(
    tmp_path, monkeypatch, change, nested
):
    monkeypatch.chdir(tmp_path)

    def mixed(path, **options):
        source = fm.mix(fm.read(path), **options) if nested else fm.read(path)
        return fm.mix(source, numbered(9).map(lambda r: {"id": -1}), **options).repeat().batch(2)

    folder = tmp_path / "web"
    for at in range(1, 13):
        shard(folder, at)
    state = states_after(mixed(folder), [40])
    path = CHANGES[change](folder)
    with pytest.raises(
        fm.StateError, match=r"cannot go on where it was(?s:.*)restart_changed=True"
    ):
        mixed(path).load().load_state_dict(state, strict=False)
    loader = mixed(path, restart_changed=True).load()
    loader.load_state_dict(state, strict=False)
    assert max(next(loader)["id"]) == next(iter(fm.read(path)))["id"]


def test_a_source_of_a_mix_may_move_or_give_way_to_another(tmp_path):
    a, b, c = (shard(tmp_path / name, at).parent for at, name in enumerate("abc", 1))
    state = states_after(fm.mix(fm.read(a), fm.read(b)).batch(2), [3])
    loader = fm.mix(fm.read(shutil.move(a, tmp_path / "moved")), fm.read(c)).batch(2).load()
    loader.load_state_dict(state, strict=False)
    assert sorted(column(itertools.islice(loader, 1))) == [103, 300]
