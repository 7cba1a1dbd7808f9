"""Stored tokens come in one order, whatever the ranks, and any row follows from its number.

Each token of these files is the number of its place, so a row tells where it came from.
"""

import itertools
import json
import random
import resource

import numpy as np
import pytest

import feedmill as fm
from helpers import GPT2, digest, python, stacked, write
from token_files import EOS, megatron, numbered

MILLION = 1_000_000


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Three sources, whose ids start at 1, 2 and 3 million. `a` has two files."""
    folder, rng = tmp_path_factory.mktemp("tokens"), np.random.default_rng(1)
    a = numbered(rng.integers(1, 90, 900), MILLION)
    megatron(folder / "a" / "0", a[:600], "int32")
    megatron(folder / "a" / "1", a[600:], "int32")
    megatron(folder / "b" / "0", numbered(rng.integers(1, 90, 300), 2 * MILLION), "int32")
    write(folder / "c" / "0.bin", np.arange(3 * MILLION, 3 * MILLION + 4096, dtype="u4").tobytes())
    return folder


def pack(length, **arguments):
    return fm.Pipeline().pack(length, **arguments).drop("document_lengths")


def source(folder, name):
    bare = {"format": "tokens", "dtype": "uint32"} if name == "c" else {}
    return fm.read(folder / name, **bare).shuffle()


def mixed(folder, length=16, names="abc", weights=(5, 3, 2), **arguments):
    parts = [source(folder, name).repeat().then(pack(length)) for name in names]
    return fm.mix(*parts, weights=list(weights), names=list(names), **arguments)


def size_of(folder, name):
    return sum(path.stat().st_size for path in (folder / name).glob("*.bin")) // 4


def rows(loader, steps=None):
    return [row.tolist() for batch in itertools.islice(loader, steps) for row in batch["input_ids"]]


def ids_of(rows, name):
    return [id for row in rows for id in row if id // MILLION == 1 + "abc".index(name)]


def job(pipe, world_size, steps=None, state=None, **options):
    """The rows of all ranks, step by step, and the last rank's state."""
    given = []
    for rank in range(world_size):
        loader = pipe.load(rank=rank, world_size=world_size, threads=1, **options)
        if state:
            loader.load_state_dict(state)
        given.append([rows([batch]) for batch in itertools.islice(loader, steps)])
    in_turn = itertools.chain(*itertools.zip_longest(*given, fillvalue=[]))
    return list(itertools.chain(*in_turn)), loader.state_dict()


def test_any_ranks_and_lanes_see_the_same_rows_at_each_step(folder):
    wanted = rows(mixed(folder).batch(24).load(), 9)
    for ranks, lanes in [(1, 4), (3, 3), (8, 16)]:
        assert job(mixed(folder).batch(24 // ranks), ranks, 9, lanes=lanes)[0] == wanted
    assert [row["input_ids"].tolist() for row in itertools.islice(mixed(folder), 216)] == wanted

    wanted = rows(mixed(folder).batch(2048).load(), 3)
    for rank in [0, 517, 1023]:
        own = rows(mixed(folder).batch(2).load(rank=rank, world_size=1024), 3)
        assert own == [wanted[(step * 1024 + rank) * 2 + at] for step in range(3) for at in (0, 1)]


def test_one_ranks_state_resumes_all_on_any_size(folder):
    wanted, given, state = rows(mixed(folder).batch(24).load(), 25), [], None
    for ranks in [8, 8, 3, 1, 8]:
        more, state = job(mixed(folder).batch(24 // ranks), ranks, 5, state)
        given += more
    assert given == wanted
    large = mixed(folder).batch(1).load(rank=1000, world_size=1024)
    large.load_state_dict(state)
    assert rows(large, 1) == rows(mixed(folder).batch(1601).load(), 1)[1600:]


def test_an_epoch_leaves_out_less_than_a_row_and_the_next_has_other_bounds(folder):
    size, pipe = size_of(folder, "a"), source(folder, "a").repeat().then(pack(64))
    loader = pipe.batch(size // 64).load()
    epochs = [rows(loader, 1) for _ in range(3)]
    for epoch in epochs:
        assert len(set(ids_of(epoch, "a"))) == size - size % 64
        assert sum(np.diff(row).tolist() != [1] * 63 for row in epoch) <= 1
    assert len({min(row[0] for row in epoch) for epoch in epochs}) == 3


@pytest.mark.parametrize("shuffle", [True, False])
def test_a_finite_pass_gives_every_token_once_and_so_does_the_next(folder, shuffle):
    read = fm.read(folder / "a")
    loader = (read.shuffle() if shuffle else read).then(pack(64, end=[7])).load()
    first, second = ([row["input_ids"].tolist() for row in loader] for _ in range(2))
    wanted = [7] * 900 + list(range(MILLION, MILLION + size_of(folder, "a")))
    assert sorted(itertools.chain(*first)) == sorted(itertools.chain(*second)) == wanted
    assert (first != second) == shuffle


def test_rows_are_as_well_mixed_as_by_a_true_permutation(tmp_path):
    """The data is 64 books, each of which makes 50 rows."""
    path = megatron(tmp_path / "a", numbered([800] * 64, first=0))
    books = stacked(fm.read(path).shuffle().then(pack(16)).batch(64))["input_ids"][:, 0] // 800
    true = np.random.default_rng(0).permuted(np.tile(books, (20, 1)), axis=1)

    def in_a_batch(order):
        return np.mean([len(set(batch)) for batch in order.reshape(-1, 64)])

    assert abs(in_a_batch(books) - in_a_batch(true)) < 1
    assert abs(np.corrcoef(books, np.arange(len(books)))[0, 1]) < 0.06


@pytest.mark.parametrize("task_first", [True, False])
def test_a_mixs_shares_are_exact_to_a_row(folder, task_first):
    parts = [source(folder, name) for name in "abc"]
    pipe = (
        mixed(folder) if task_first else fm.mix(*parts, weights=[5, 3, 2]).repeat().then(pack(16))
    )
    loader = pipe.batch(1000).load()
    given = np.array(rows(loader, 3))[:, 0] // MILLION
    for number, weight in zip([1, 2, 3], [0.5, 0.3, 0.2], strict=True):
        assert np.abs(np.cumsum(given == number) - weight * np.arange(1, 3001)).max() < 1
    sources = loader.stats()["sources"]
    assert [(it["rows"], it["tokens"], it["epochs"]) for it in sources] == [
        (1500, 24_000, 1),
        (900, 14_400, 2),
        (600, 9600, 3),
    ]


def test_weights_by_size_and_a_finite_mix(folder):
    parts, sizes = (
        [source(folder, it).then(pack(16)) for it in "abc"],
        [size_of(folder, it) for it in "abc"],
    )
    plan = fm.mix(*parts, weights="size").repeat().batch(4).plan()["stages"][0]["sources"]
    assert [it["share"] for it in plan] == pytest.approx(np.array(sizes) / sum(sizes), abs=1e-12)

    given = [row["input_ids"].tolist() for row in fm.mix(*parts)]
    assert len(set(itertools.chain(*given))) == sum(map(len, given)) == sum(sizes)
    first = [row["input_ids"].tolist() for row in fm.mix(*parts, stop="first")]
    assert first == given[: len(first)] and len(ids_of(first, "c")) == 4096 and len(first) < 772


@pytest.mark.parametrize("remainder", ["keep", "drop", "pad"])
def test_the_length_is_what_each_rank_gets(folder, remainder):
    pipe = source(folder, "b").then(pack(64)).pad_row(64).batch(4, remainder)
    loaders = [pipe.load(rank=rank, world_size=5) for rank in range(5)]
    lengths, given = [len(loader) for loader in loaders], [list(loader) for loader in loaders]
    assert lengths == [len(batches) for batches in given]
    real = sum(sum(it.get("_mask", [1] * len(it["input_ids"]))) for it in itertools.chain(*given))
    every = -(-size_of(folder, "b") // 64)
    assert real == (every - every % 20 if remainder == "drop" else every)
    assert len(set(lengths)) == 1 or remainder == "keep"


def test_only_a_known_length_is_given(folder):
    assert len(mixed(folder).batch(2).take(101).load(rank=3, world_size=4)) == 25
    records = fm.from_records([{"id": 1}])
    assert len(records.repeat().batch(2).take(7).load()) == 7
    for loader in [mixed(folder).batch(2).load(), records.load()]:
        assert not hasattr(loader, "__len__")


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_loop_that_counts_its_steps_gets_every_epoch(folder, ranks):
    endless = fm.from_records([{"id": 1}] * 9).repeat().batch(2).take(10)
    for pipe in [endless, source(folder, "c").then(pack(64)).batch(5, "drop")]:
        loader = pipe.load(rank=0, world_size=ranks)
        epochs = [sum(1 for _ in zip(range(len(loader)), loader, strict=False)) for _ in range(3)]
        assert epochs == [len(loader)] * 3


@pytest.mark.parametrize("lanes", [2, 6])
def test_advance_and_show_land_where_the_batches_do(folder, lanes, capsys):
    pipe, place = mixed(folder).batch(3).take(200), {"rank": 1, "world_size": 2, "lanes": lanes}
    wanted, loader = rows(pipe.load(**place)), pipe.load(**place)
    loader.advance(41)
    assert rows(loader, 2) == wanted[123:129] and loader.stats()["rows"] == 9
    loader.advance(10**9)
    assert rows([*loader][:1]) != wanted[:3]
    mixed(folder).batch(3).show(batch=10**9, rows=1)
    far = mixed(folder).batch(3).load()
    far.advance(10**9)
    assert str(rows(far, 1)[0][0]) in capsys.readouterr().out


def test_a_dataloaders_workers_give_the_same_batches_and_resume(folder):
    from torchdata.stateful_dataloader import StatefulDataLoader

    def data():
        loader = mixed(folder).batch(3).load(lanes=2, threads=1)
        return StatefulDataLoader(loader, batch_size=None, num_workers=2)

    first, second = data(), data()
    given = rows(first, 5)
    second.load_state_dict(first.state_dict())
    assert given + rows(second, 6) == rows(mixed(folder).batch(3).load(), 11)


def staged(folder, lengths, batches):
    weights = [(5, 3, 2), (1, 8, 1), (1, 1, 1)]
    pipes = [mixed(folder, n, weights=it).batch(2) for n, it in zip(lengths, weights, strict=False)]
    return fm.stages(*pipes, batches=batches)


def test_stages_repeat_nothing_and_keep_long_rows_whole(folder):
    pipe = staged(folder, [8, 16, 64], [100, 60])
    given = rows(pipe.load(), 180)
    assert [len(row) for row in given] == [8] * 200 + [16] * 120 + [64] * 40
    tokens = list(itertools.chain(*given))
    assert len(set(tokens)) == len(tokens)
    assert all(np.diff(row).tolist() == [1] * (len(row) - 1) for row in given)
    # The short rows are not the pieces of long ones in turn.
    starts = [row[0] for row in given[:200] if row[0] // MILLION == 1]
    assert np.mean(np.diff(starts) == 8) < 0.1

    start, state = job(pipe, 4, 30)
    assert start + job(pipe, 3, 20, state)[0] == given
    plan = pipe.take(180).plan(world_size=4)
    assert (plan["exact"], plan["tokens"]) == (True, len(tokens))
    assert [stage["steps"] for stage in plan["stages"]] == [25, 15, 5]


@pytest.mark.parametrize("lengths", [(16, 64), (64, 16)])
def test_a_source_in_order_goes_on_at_its_next_token_in_a_later_epoch(folder, lengths):
    read = fm.read(folder / "c", format="tokens", dtype="uint32").repeat()
    first, second = (read.then(pack(length)).batch(1) for length in lengths)
    steps = 4096 // lengths[0] + 4
    given = rows(fm.stages(first, second, batches=[steps]).load(), steps + 1)
    assert given[-1][0] == given[-2][-1] + 1


def test_lengths_that_do_not_divide_each_other_keep_their_rows_whole_or_warn(folder):
    def pipe(name):
        parts = [source(folder, name).repeat().then(pack(n)).batch(1) for n in (48, 64)]
        return fm.stages(*parts, batches=[50])

    given = rows(pipe("a").load(), 100)
    assert all(np.diff(row).tolist() == [1] * (len(row) - 1) for row in given)
    with pytest.warns(fm.FeedmillWarning, match="join runs of tokens"):
        pipe("c").load()


def test_a_stage_whose_sources_end_early_is_refused(folder):
    short = source(folder, "c").then(pack(64)).batch(8)
    with pytest.raises(fm.RecipeError, match=r"stage 1 is to give 9 batches.*only 8"):
        fm.stages(short, short, batches=[9]).load()


@pytest.mark.filterwarnings("ignore:an epoch is shuffled in rows")
@pytest.mark.parametrize("seed", range(8))
def test_random_edits_repeat_and_lose_nothing(folder, seed):
    rng, given, state = random.Random(seed), [], None
    for last in [False] * 4 + [True]:
        names = "abc" if last else rng.sample("abc", rng.randint(2 if state else 1, 3))
        parts = [source(folder, name).then(pack(rng.choice([8, 12, 64]))) for name in names]
        weights = [rng.randint(1, 9) for _ in names]
        pipe = fm.mix(*parts, weights=weights, names=list(names) if seed % 2 else None)
        loader = (pipe if state or len(parts) > 1 else parts[0]).load(seed=seed)
        if state:
            loader.load_state_dict(state, strict=False)
        for _ in range(1 if last else 2):
            steps = None if last else rng.randint(0, 7)
            given += [row["input_ids"].tolist() for row in itertools.islice(loader, steps)]
            loader.load_state_dict(state := json.loads(json.dumps(loader.state_dict())))
    tokens = list(itertools.chain(*given))
    assert len(tokens) == len(set(tokens)) == sum(size_of(folder, name) for name in "abc")


def test_a_change_needs_strict_false_and_other_data_is_refused(folder, tmp_path):
    loader = mixed(folder).batch(4).take(10).load()
    given, state = rows(loader), loader.state_dict()
    for changed, cause in [
        (mixed(folder, weights=(1, 1, 1)).batch(4).take(10), "its shares were"),
        (mixed(folder, 8).batch(4).take(10), "a step has changed"),
        (mixed(folder).batch(4).take(20), "a step has changed"),
    ]:
        with pytest.raises(fm.StateError, match=cause):
            changed.load().load_state_dict(state)
    longer = changed.load()
    longer.load_state_dict(state, strict=False)
    assert given + rows(longer) == rows(changed.load())
    with pytest.warns(fm.FeedmillWarning, match="join runs of tokens"):
        mixed(folder, 64).batch(4).load().load_state_dict(state, strict=False)
    with pytest.raises(fm.StateError, match="this pipeline has none"):
        source(folder, "a").then(pack(16, packing="none")).load().load_state_dict(
            state, strict=False
        )

    def grown(**arguments):
        parts = [fm.read(tmp_path).shuffle().then(pack(8)), source(folder, "b").then(pack(8))]
        return fm.mix(*parts, **arguments).load()

    megatron(tmp_path / "1", numbered([50] * 9))
    state = grown().state_dict()
    megatron(tmp_path / "0", numbered([50] * 3, 900))
    megatron(tmp_path / "2", numbered([50] * 3, 2000))
    with pytest.raises(fm.StateError, match="cannot go on where it was"):
        grown().load_state_dict(state, strict=False)
    grown(restart_changed=True).load_state_dict(state, strict=False)


def test_a_source_that_has_lost_its_first_and_last_files_is_no_new_one(folder, tmp_path):
    def mixed(files):
        parts = [fm.read(tmp_path / files), source(folder, "b")]
        return fm.mix(*(part.then(pack(8)) for part in parts)).load()

    for at in range(5):
        megatron(tmp_path / f"{at}", numbered([50] * 3, 1000 * at))
    with pytest.raises(fm.StateError, match="cannot go on where it was"):
        mixed("{1..3}.bin").load_state_dict(mixed("*.bin").state_dict(), strict=False)


def test_draws_belong_to_the_row_and_not_to_its_batch(tmp_path):
    path = megatron(tmp_path / "a", numbered([40] * 50, first=1000))
    pipe = fm.read(path).shuffle().repeat().masked_lm("google-bert/bert-base-uncased", 32)
    assert job(pipe.batch(2), 3, 30)[0] == rows(pipe.batch(60).load(), 3)


def test_rows_that_overlap_make_every_token_a_label_once(tmp_path):
    documents = [[*document, EOS] for document in numbered([40, 3, 70] * 9)]
    pipe = fm.read(megatron(tmp_path / "a", documents)).shuffle()
    labels = stacked(pipe.causal_lm(GPT2, 16, layout="shifted").batch(4))["labels"]
    assert sorted(labels[labels != -100]) == sorted([*itertools.chain(*documents)][1:])


def test_explain_says_whether_there_is_one_order(folder):
    assert "the rows come in one order" in mixed(folder).batch(2).explain()
    filtered = source(folder, "a").where("len(input_ids)", ">", 5).then(pack(16))
    assert "no one order, since `where` needs whole documents" in filtered.explain()


def test_the_order_is_pinned(folder):
    """It is part of the state's format."""
    loader = staged(folder, [8, 32], [150]).load(seed=7)
    assert digest(itertools.islice(loader, 400)) == "c78eb7e424707d58"


TRILLION = """
import json, sys
from pathlib import Path
import feedmill as fm

folders = sorted(Path(sys.argv[1]).iterdir())
sources = [fm.read(folder, format="tokens", dtype="uint16") for folder in folders]
pipe = fm.mix(*sources, weights=list(range(1, 301))).shuffle().repeat()
loader = pipe.causal_lm("openai-community/gpt2").batch(8).load(rank=5, world_size=1024)
loader.advance(10**9)
batches = [next(loader) for _ in range(100)]
assert batches[0]["input_ids"].shape == (8, 1024)
peak = [line for line in open("/proc/self/status") if line.startswith("VmHWM")]
print(len(json.dumps(loader.state_dict())), peak[0].split()[1])
"""


def test_a_trillion_tokens_take_little_memory_and_a_small_state(tmp_path):
    for file in range(1000):
        path = write(
            tmp_path / f"{file % 300}" / f"{file}.bin", np.uint16([file + 20, EOS] * 99).tobytes()
        )
        with path.open("r+b") as sparse:
            sparse.truncate(2 * 10**9)

    def limit_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))

    state, kilobytes = map(int, python(TRILLION, tmp_path, preexec_fn=limit_files).stdout.split())
    assert state < 50_000 and kilobytes < 500_000
