"""What needs the other programs themselves. `scripts/oracles` installs them, and runs this."""

import json

import pytest
import tokenizers
import torch
from benches.harness import megatron
from torchtitan.components.tokenizer import HuggingFaceTokenizer
from transformers import AutoTokenizer, PreTrainedTokenizerFast
from write_vectors import stack, write_all

import feedmill as fm
from feedmill.torchtitan import DataLoader
from helpers import CORPUS, GPT2, ROBERTA, column, texts
from launch import torchrun
from oracle_cases import LENGTH, TEXTS, VECTORS


def files(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_the_stored_vectors_are_what_the_programs_write(tmp_path):
    write_all(tmp_path)
    assert files(tmp_path) == files(VECTORS)


def test_megatron_reads_our_files_and_would_write_the_same(tmp_path, shard):
    pipe = fm.read(shard).take(300)
    pipe.encode(GPT2).write(tmp_path / "ours", format="megatron")
    documents, tokenizer = [record["text"] for record in pipe], megatron.tokenizer(GPT2)
    megatron.preprocess(([text] for text in documents), tokenizer, tmp_path / "theirs")
    prefix = tmp_path / "ours" / "part-00000-00000"
    for suffix in (".bin", ".idx"):
        assert (
            prefix.with_suffix(suffix).read_bytes() == (tmp_path / f"theirs{suffix}").read_bytes()
        )
    stored = megatron.load("datasets.indexed_dataset").IndexedDataset(str(prefix))
    assert [ids.tolist() for ids in stored[:]] == [
        [*tokenizer.tokenize(t), 50256] for t in documents
    ]
    # Megatron keeps its indexes beside the files.
    assert len(megatron.gpt_dataset(prefix, 1024, 50256, 50257)) > 10
    assert fm.read(tmp_path / "ours").count() == 300


@pytest.fixture(scope="module")
def roberta(tmp_path_factory):
    folder = tmp_path_factory.mktemp("roberta")
    AutoTokenizer.from_pretrained(ROBERTA).save_pretrained(folder)
    return HuggingFaceTokenizer.Config().build(tokenizer_path=str(folder))


def titan_loader(recipe, tokenizer, size=LENGTH, rank=0, ranks=1, **settings):
    return DataLoader.Config(recipe=recipe, **settings).build(
        dp_world_size=ranks,
        dp_rank=rank,
        tokenizer=tokenizer,
        max_context_length=LENGTH,
        num_tokens_per_microbatch=size,
    )


def test_the_loader_gives_torchtitans_own_microbatches(roberta):
    loader = titan_loader(texts(*TEXTS), roberta, max_num_documents=4, num_mtp_layers=2)
    counts = ["loss_token_counts", "routing_token_counts"]
    rows = stack(
        row.as_input_dict() | {name: getattr(row, name) for name in counts} for row in loader
    )
    assert rows == json.loads((VECTORS / "rows.json").read_text())["torchtitan limited"]


@pytest.mark.parametrize(
    "task", ["", 'causal_lm("{}", 8)', 'causal_lm("{}", 16, layout="shifted", isolate="positions")']
)
@pytest.mark.parametrize("size", [10, 40])
def test_all_ranks_get_whole_microbatches_to_the_same_end(roberta, task, size):
    recipe = fm.read(CORPUS).take(4).then(task.format(ROBERTA))
    if "16" in task and size < 16:
        with pytest.raises(fm.RecipeError, match="does not fit torchtitan's microbatch of 10"):
            next(iter(titan_loader(recipe, roberta, size)))
        return
    ranks = [list(titan_loader(recipe, roberta, size, rank, 2)) for rank in range(2)]
    assert len(ranks[0]) == len(ranks[1])
    for row in ranks[0] + ranks[1]:
        assert {tensor.shape for tensor in row.as_input_dict().values()} == {(size,)}
        assert row.loss_token_counts == (~row.padding_mask).sum() and row.positions.max() < LENGTH
        follows = (row.positions[1:] > 0) & ~row.padding_mask[1:]
        assert torch.equal(row.labels[:-1][follows], row.input[1:][follows])


def test_too_many_documents_are_joined_with_a_warning(roberta):
    loader = titan_loader(texts(*"abcdefgh"), roberta, max_num_documents=3)
    with pytest.warns(fm.FeedmillWarning, match="5 documents beyond `max_num_documents`"):
        assert next(iter(loader)).positions.tolist() == [0, 1, 0, 1, *range(12)]


@pytest.fixture(scope="module")
def small_tokenizer(tmp_path_factory):
    """The debug model has 2,048 ids."""
    folder, own = tmp_path_factory.mktemp("tokenizer"), tokenizers.ByteLevelBPETokenizer()
    own.train_from_iterator(column(fm.read(CORPUS), "text"), 2000, special_tokens=["<s>", "</s>"])
    fast = PreTrainedTokenizerFast(
        tokenizer_object=own._tokenizer, bos_token="<s>", eos_token="</s>"
    )
    fast.save_pretrained(folder)
    return folder


@pytest.mark.parametrize("stored", [False, True])
def test_the_trainer_resumes_on_another_number_of_ranks(tmp_path, small_tokenizer, stored):
    def train(ranks, steps):
        torchrun(ranks, "tests/oracles/titan_job.py", recipe, small_tokenizer, tmp_path, steps)
        runs = [
            json.loads((tmp_path / f"until-{steps}-rank-{n}.json").read_text())
            for n in range(ranks)
        ]
        in_turn = zip(*(run["inputs"] for run in runs), strict=True)
        return [ids for turn in in_turn for ids in turn], dict(runs[0]["losses"])

    source = fm.read(CORPUS)
    if stored:
        source = source.encode(small_tokenizer).cache(folder=tmp_path / "cache")
    recipe = str(source.shuffle().repeat())
    (first, early), (rest, late) = train(2, 3), train(1, 6)
    assert [*early, *late] == [1, 2, 3, 4, 5, 6] and late[6] < early[1]
    tokenizer = HuggingFaceTokenizer.Config().build(tokenizer_path=str(small_tokenizer))
    settings = {"tokenizer": tokenizer, "max_context_length": 32, "num_tokens_per_microbatch": 64}
    # Stored tokens have one order. Raw files keep the two lanes that the run began with.
    ranks = 1 if stored else 2
    loaders = [
        DataLoader.Config(recipe=recipe).build(dp_world_size=ranks, dp_rank=n, **settings)
        for n in range(ranks)
    ]
    turns = zip(range(12 // ranks), *loaders, strict=False)
    assert first + rest == [row.input.tolist() for _, *rows in turns for row in rows]
