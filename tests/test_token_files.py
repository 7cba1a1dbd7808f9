"""Token files of other tools give their documents, and the text tasks take them."""

import itertools
import os
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedmill as fm
from helpers import GPT2, ROBERTA, T5, digest, stacked, unmasked, write, write_jsonl
from token_files import EOS, datatrove, flat, llmc, megatron, numbered

BARE = numbered(np.random.default_rng(0).integers(1, 60, 700))
ENDED = [[*document, EOS] for document in BARE]
OPENED = [[EOS, *document] for document in BARE]
TOKENS = {"format": "tokens", "dtype": "uint16"}


def documents(pipe, **options):
    return [record["input_ids"].tolist() for record in pipe.load(**options)]


def real_ids(batches):
    rows = stacked(batches)
    return rows["input_ids"][rows["attention_mask"] == 1].tolist()


def chained(documents):
    return list(itertools.chain(*documents))


def saved_npy(path):
    np.save(path, np.array(chained(ENDED), "int64"))
    return path


def parquet(path, **columns):
    pq.write_table(pa.table(columns), path)
    return path


# How to write a file, the arguments that read it, and its documents.
FORMATS = {
    "megatron": (lambda at: megatron(at / "a", ENDED), {}, ENDED),
    "megatron without EOS": (lambda at: megatron(at / "a", BARE, "int32"), {}, BARE),
    "datatrove": (lambda at: datatrove(at / "a.ds", ENDED), {}, ENDED),
    "datatrove, 4 bytes": (lambda at: datatrove(at / "a.ds", BARE, "uint32"), {}, BARE),
    "llm.c": (lambda at: llmc(at / "a.bin", OPENED), {}, OPENED),
    "nanoGPT": (lambda at: write(at / "a.bin", flat(ENDED, "u2")), TOKENS | {"eos": EOS}, ENDED),
    "OLMo": (
        lambda at: write(at / "a.npy", flat(ENDED, "u4")),
        {"format": "tokens", "dtype": np.uint32, "eos": EOS},
        ENDED,
    ),
    "npy": (lambda at: saved_npy(at / "a.npy"), {"format": "tokens", "eos": EOS}, ENDED),
}
each_format = pytest.mark.parametrize(
    ("make", "arguments", "stored"), FORMATS.values(), ids=FORMATS
)


@each_format
def test_a_file_or_its_folder_gives_its_documents_on_any_lanes(tmp_path, make, arguments, stored):
    path = make(tmp_path)
    assert documents(fm.read(path, **arguments)) == stored
    assert sorted(documents(fm.read(tmp_path, **arguments).shuffle(), lanes=7)) == stored


@each_format
@pytest.mark.parametrize("packing", ["concat", "best_fit"])
def test_each_document_has_one_separator(tmp_path, make, arguments, stored, packing):
    pipe = fm.read(make(tmp_path), **arguments).causal_lm(GPT2, 64, packing, document_ids=True)
    rows = stacked(pipe.batch(4))
    found = [
        ids[numbers == number].tolist()
        for ids, numbers in zip(rows["input_ids"], rows["document_ids"], strict=True)
        for number in np.unique(numbers[numbers > 0])
    ]
    wanted = ENDED
    if packing == "concat":
        wanted = [[EOS], *ENDED[:-1], BARE[-1]] if stored is OPENED else ENDED
        assert chained(found) == chained(wanted)
        starts = {0, *np.cumsum([len(it) for it in wanted]), *range(0, len(chained(wanted)), 64)}
        assert {0, *np.cumsum([len(it) for it in found])} == starts
    else:
        assert sorted(found) == wanted


def test_megatron_files_are_named_by_prefix_index_glob_or_split(tmp_path):
    megatron(tmp_path / "train_text_document", ENDED)
    megatron(tmp_path / "valid_text_document", BARE)
    for name in ["train_text_document", "train_text_document.idx", "train*", "train*.bin"]:
        assert documents(fm.read(tmp_path / name)) == ENDED
    assert documents(fm.read(tmp_path, "megatron", split="validation")) == BARE
    assert documents(fm.read(megatron(tmp_path / "wiki.en", BARE).with_suffix(""))) == BARE
    with pytest.raises(fm.Error, match="split"):
        fm.read(tmp_path).load()


@pytest.mark.parametrize("name", ["a", "a.idx"])
def test_a_failed_look_for_the_ids_beside_a_prefix_is_reported(s3, name):
    megatron(s3.folder / "a", ENDED)
    s3.meddle = lambda r: r.answer(400) if r.path.endswith("/a.bin") else s3.forward(r)
    with pytest.raises(fm.DataError, match=r"a\.bin.*cannot be read.*400"):
        fm.read(f"{s3.bucket}/{name}").load()


@pytest.mark.parametrize("kind", [list, np.array])
def test_rows_that_are_their_own_labels_are_no_documents(kind):
    def task(labels):
        rows = [{"input_ids": kind([5, 6, 7]), "labels": kind(labels)}] * 4
        return fm.from_records(rows).causal_lm(GPT2, 8)

    with pytest.raises(fm.RecipeError, match="packed rows, and not documents"):
        task([-100, 6, 7]).load()
    assert task([-100, -100, 7]).count() == 2


def test_bare_ids_end_their_documents_with_the_tasks_token(tmp_path):
    write(tmp_path / "train.bin", flat(ENDED, "u2"))
    write(tmp_path / "meta.pkl", b"\x80\x04")
    write(tmp_path / "input.txt", "The mill turns.")
    for packing in ["concat", "none"]:
        pipe = fm.read(tmp_path, **TOKENS).causal_lm(GPT2, 64, packing).batch(8)
        assert real_ids(pipe) == chained(ENDED)


def test_a_long_run_without_a_separator_is_cut_and_loses_nothing(tmp_path):
    ids = (np.arange(2**21 + 500) % 999).astype("u2")
    ids[[5, 2**21 - 9]] = EOS
    pipe = fm.read(write(tmp_path / "a.bin", ids.tobytes()), **TOKENS, eos=EOS)
    assert [len(record["input_ids"]) for record in pipe] == [6, 2**21 - 14, 508]
    ids[2**21 - 9] = 1
    write(tmp_path / "a.bin", ids.tobytes())
    found = [record["input_ids"] for record in pipe.load(lanes=3)]
    assert sorted(map(len, found)) == [6, 500, 2**21 - 6]


def test_a_missing_start_token_is_added_even_where_that_costs_the_one_order(tmp_path):
    pipe = fm.read(write(tmp_path / "a.bin", flat(ENDED, "u2")), **TOKENS)
    with pytest.warns(fm.FeedmillWarning, match="a.bin, the documents lack their start token"):
        rows = list(pipe.pack(64, start=[7], end=[EOS], if_missing=True))
    assert chained(row["input_ids"].tolist() for row in rows) == chained([7, *it] for it in ENDED)


def test_documents_of_which_only_some_have_their_end_each_get_one(tmp_path):
    mixed = [pair[at % 2] for at, pair in enumerate(zip(BARE, ENDED, strict=True))]
    with pytest.warns(fm.FeedmillWarning, match="only some documents"):
        ids = real_ids(fm.read(megatron(tmp_path / "a", mixed)).causal_lm(GPT2, 64).batch(8))
    assert ids == chained(ENDED)


def test_long_documents_and_late_ones_are_judged_too(tmp_path):
    for stored in [[[7] * 40_000 + [EOS], *BARE[:5]], ENDED[:400] + BARE[400:]]:
        with pytest.warns(fm.FeedmillWarning, match="only some documents"):
            ids = real_ids(fm.read(megatron(tmp_path / "a", stored)).causal_lm(GPT2).batch(8))
        assert ids.count(EOS) == len(stored)


def test_saying_tokens_loses_no_file_and_takes_no_offsets_for_ids(tmp_path):
    write(tmp_path / "bare" / "a.bin", flat(ENDED[:5], "u2"))
    write(tmp_path / "bare" / "b.tok", flat(ENDED[5:], "u2"))
    assert documents(fm.read(tmp_path / "bare", **TOKENS, eos=EOS)) == ENDED
    fm.from_records({"input_ids": np.array(it)} for it in BARE).write(tmp_path / "own", "npy")
    assert documents(fm.read(tmp_path / "own", format="tokens")) == BARE
    with pytest.raises(fm.DataError, match="name the data set's folder"):
        fm.read(tmp_path / "own" / "*.npy", format="tokens").load()


def test_the_masked_tasks_take_token_files(tmp_path):
    wrapped = [[0, *(id + 9 for id in document), 2] for document in BARE]
    megatron(tmp_path / "a", wrapped[:300])
    megatron(tmp_path / "b", [document[1:-1] for document in wrapped[300:]])
    rows = stacked(fm.read(tmp_path).masked_lm(ROBERTA, 64).batch(8))
    assert unmasked(rows)[rows["attention_mask"] == 1].tolist() == chained(wrapped)
    assert 0.1 < (rows["labels"] != -100).mean() < 0.2

    rows = stacked(fm.read(tmp_path / "b").masked_lm(ROBERTA, 64, wrap="row").batch(8))
    assert (unmasked(rows)[:-1, [0, -1]] == [0, 2]).all()
    batch = next(iter(fm.read(tmp_path / "b").span_corruption(T5, 64).batch(2)))
    assert batch["input_ids"].shape == (2, 64)


def test_megatrons_sentences_make_pairs(tmp_path):
    sentences = [[5, 7, 4]] * 40
    path = megatron(tmp_path / "a", numbered([16] * 40, first=10), sentences=sentences)
    assert next(iter(fm.read(path)))["sentence_ends"].tolist() == [5, 12, 16]
    assert set(stacked(fm.read(path).bert(ROBERTA, 32).batch(4))["next_sentence_label"]) == {0, 1}
    assert len(real_ids(fm.read(path).causal_lm(GPT2, 32).batch(4))) == 17 * 40


@pytest.mark.parametrize("packing", ["concat", "best_fit"])
@pytest.mark.parametrize("kind", ["datatrove", "without EOS", "OLMo", "jsonl"])
def test_a_stored_loss_mask_is_honoured(tmp_path, kind, packing):
    stored = BARE if kind == "without EOS" else ENDED
    masks = [[int(id % 3 > 0) for id in document] for document in stored]
    arguments = {"format": "tokens", "dtype": "uint32"} if kind == "OLMo" else {}
    if kind == "OLMo":
        write(tmp_path / "token_ids_part_0.npy", flat(stored, "u4"))
        write(tmp_path / "labels_mask_part_0.npy", flat(masks, "u1"))
        write(tmp_path / "token_ids_part_0.csv.gz", "0,1\n")
    elif kind == "jsonl":
        pairs = zip(stored, masks, strict=True)
        write_jsonl(
            tmp_path / "a.jsonl", [{"input_ids": a, "completion_mask": b} for a, b in pairs]
        )
    else:
        datatrove(tmp_path / "a.ds", stored, masks=masks)
    rows = stacked(fm.read(tmp_path, **arguments).causal_lm(GPT2, 64, packing).batch(8))
    assert set(rows) == {"input_ids", "attention_mask", "labels"}
    ids, labels = (rows[name][rows["attention_mask"] == 1] for name in ("input_ids", "labels"))
    # An end token that is added has the loss of the token before it.
    deciding = np.where(ids == EOS, np.roll(ids, 1), ids) if stored is BARE else ids
    assert (labels == np.where(deciding % 3 > 0, ids, -100)).all()


def test_a_task_that_cannot_honour_a_loss_mask_refuses_it(tmp_path):
    path = datatrove(tmp_path / "a.ds", BARE, masks=[[1] * len(it) for it in BARE])
    with pytest.raises(fm.RecipeError, match="`loss_mask`"):
        list(fm.read(path).span_corruption(T5, 64))
    assert len(fm.read(path).drop("loss_mask").span_corruption(T5, 64).batch(2).load()) > 0


def test_ids_of_any_format_lose_their_padding_and_keep_their_labels(tmp_path):
    padded = [[*document, *[EOS] * 3] for document in ENDED]
    columns = {
        "input_ids": padded,
        "attention_mask": [[1] * (len(it) - 3) + [0] * 3 for it in padded],
        "labels": [[-100, *it[1:]] for it in padded],
    }
    rows = stacked(fm.read(parquet(tmp_path / "a.parquet", **columns)).causal_lm(GPT2, 64).batch(8))
    assert real_ids([rows]) == chained(ENDED)
    assert rows["labels"][rows["attention_mask"] == 1].tolist() == chained(
        [-100, *it[1:]] for it in ENDED
    )
    other = fm.read(parquet(tmp_path / "b.parquet", tokens=BARE))
    assert real_ids(other.causal_lm(GPT2, 64, key="tokens").batch(8)) == chained(ENDED)
    both = fm.read(parquet(tmp_path / "c.parquet", input_ids=BARE, text=["mill"] * len(BARE)))
    assert real_ids(both.drop("text").causal_lm(GPT2, 64).batch(8)) == chained(ENDED)
    with pytest.raises(fm.RecipeError, match='key="input_ids"'):
        other.rename(input_ids="tokens").causal_lm(GPT2).load()


def test_text_and_token_files_mix(tmp_path):
    text = fm.from_records([{"text": "mill"}] * 5)
    pipe = fm.mix(text, fm.read(megatron(tmp_path / "a", ENDED[:5]))).causal_lm(GPT2, 512).batch(1)
    assert sorted(real_ids(pipe)) == sorted(chained(ENDED[:5]) + [17805, EOS] * 5)


@pytest.mark.parametrize("packing", ["concat", "best_fit"])
def test_an_id_beyond_the_vocabulary_names_its_file_and_document(tmp_path, packing):
    megatron(tmp_path / "a", ENDED)
    megatron(tmp_path / "b", [*ENDED[:99], [60000, EOS]])
    with pytest.raises(fm.DataError, match=r"b\.bin.*record 100(.|\n)*id 60000 is beyond"):
        list(fm.read(tmp_path).causal_lm(GPT2, 64, packing).batch(8))


@pytest.mark.parametrize(
    ("stored", "arguments", "message"),
    [
        (flat(ENDED, "u4"), TOKENS, r'a\.bin.*every second id(.|\n)*dtype="uint32"'),
        (flat(ENDED * 2, "u2"), TOKENS | {"dtype": "uint32"}, r'a\.bin.*the id(.|\n)*"uint16"'),
        (flat(ENDED, "u2") + b"\0", TOKENS, r"a\.bin.*no whole number of `uint16`"),
        (flat(ENDED, "u2"), {"format": "tokens"}, r"a\.bin does not say what type"),
        (flat(ENDED, "u2"), {}, r'a\.bin.*not recognised(.|\n)*format="tokens"'),
        (flat(ENDED, "u2"), {"format": "megatron"}, r"a\.bin.*no Megatron `\.idx`"),
        (flat(ENDED, "u2"), {"dtype": "uint16"}, r'add `format="tokens"`'),
    ],
    ids=range(7),
)
def test_bare_ids_that_are_read_wrongly_say_what_to_type(tmp_path, stored, arguments, message):
    with pytest.raises(fm.Error, match=message):
        fm.read(write(tmp_path / "a.bin", stored), **arguments).load()


@pytest.mark.parametrize("name", ["megatron", "datatrove", "llm.c"])
def test_ids_that_are_cut_short_disagree_with_their_index(tmp_path, name):
    path = FORMATS[name][0](tmp_path)
    os.truncate(path, path.stat().st_size - 2)
    with pytest.raises(fm.DataError, match=r"a\.(idx|ds\.index|bin).*lists"):
        fm.read(tmp_path).load()


@pytest.mark.parametrize("steps", ["pack(64)", "keep('input_ids')"])
def test_an_index_that_is_damaged_within_is_never_skipped(tmp_path, steps):
    datatrove(tmp_path / "a.ds", ENDED)
    ends = np.fromfile(tmp_path / "a.ds.index", "<u8")
    ends[600] = 3
    ends.tofile(tmp_path / "a.ds.index")
    with pytest.raises(fm.DataError, match=r"a\.ds\.index.*disagrees"):
        list(fm.read(tmp_path).then(steps).load(errors="skip"))


def test_a_file_that_shrinks_in_mid_run_is_an_error(tmp_path):
    path = megatron(tmp_path / "a", ENDED)
    loader = fm.read(path).shuffle().repeat().pack(512).keep("input_ids").batch(64).load(threads=1)
    next(loader)
    os.truncate(path, 100)
    with pytest.raises(fm.DataError, match=r"a\.bin.*changed from \d+ to 100 bytes"):
        list(itertools.islice(loader, 10_000))


def test_origins_name_documents_or_else_tokens(tmp_path):
    paths = [
        megatron(tmp_path / "a", numbered([5] * 9)),
        llmc(tmp_path / "b.bin", [[EOS, 1, 2]] * 9),
    ]
    for path, places in zip(paths, [[2, 3, 4], [9, 10, 13, 16]], strict=True):
        loader = fm.read(path).pack(8).keep("input_ids").batch(2).load()
        next(loader)
        assert loader.origins()[1] == [(str(path), at) for at in places]


def test_a_bucket_gives_the_batches_of_a_disk(tmp_path, s3):
    megatron(tmp_path / "ids" / "a", BARE)
    datatrove(tmp_path / "ids" / "b.ds", ENDED, masks=[[1] * len(it) for it in ENDED])
    shutil.copytree(tmp_path / "ids", s3.folder / "ids")
    for steps in [f"shuffle | causal_lm('{GPT2}', 256) | batch(4) | take(6)", "keep('input_ids')"]:
        local, remote = (fm.read(it).then(steps) for it in [tmp_path / "ids", f"{s3.bucket}/ids"])
        assert digest(remote) == digest(local)
    assert documents(fm.read(f"{s3.bucket}/ids/a")) == BARE
