"""`isolate` keeps a row's documents apart in every model for which it is not refused."""

import json
import pickle

import numpy as np
import pytest
import tokenizers
import torch
import transformers as tf
from torch.utils._python_dispatch import TorchDispatchMode

import feedmill as fm
from helpers import CORPUS, GPT2, MODERNBERT, ROBERTA, hub_file, python, texts
from isolation_trials import FAMILIES, LENGTH, LENGTHS, TABLE, Trial, line
from tiny_models import flash_on_the_cpu, tiny_config, tiny_model, use_kernel

pytestmark = pytest.mark.filterwarnings("ignore:.*has no fast path")

CHOICES = {"True": True, "positions": "positions", "flash": "flash", "mask": "mask"}


@pytest.fixture(autouse=True)
def _inference():
    with flash_on_the_cpu(), torch.no_grad():
        yield


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    """Puts a configuration beside a tokenizer of one word, and returns the folder."""
    folder = tmp_path_factory.mktemp("model")
    special = ["<unk>", "<pad>", "</s>", "<mask>"]
    vocabulary = [(token, 0.0) for token in [*special, "a"]]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.Unigram(vocabulary, 0))
    tokenizer.add_special_tokens(special)
    tokenizer.save(str(folder / "tokenizer.json"))

    def save(config):
        text = json.dumps(config) if isinstance(config, dict) else config.to_json_string()
        (folder / "config.json").write_text(text)
        return folder

    return save


def packed(folder, causal, isolate):
    """The task's batch of the trials' rows."""
    lengths = [length for row in LENGTHS for length in row][:-1]
    documents = texts(*("a" * (length - causal) for length in lengths))
    task = documents.causal_lm if causal else documents.masked_lm
    [batch] = task(folder, LENGTH, isolate=isolate).batch(3).load(framework="torch", threads=1)
    return batch


def assert_the_task_follows(trial, choices, folder):
    """Each value of `isolate` gives the keys that worked in the trial, or is refused."""
    working = {word.split("=")[0]: keys for word, keys in choices.items()}
    for word, isolate in CHOICES.items():
        if word in working:
            batch = packed(folder, trial.causal, isolate)
            del batch["input_ids"], batch["labels"]
            torch.testing.assert_close(batch, working[word], rtol=0, atol=0, msg=word)
            continue
        with pytest.raises(fm.RecipeError, match="apart in a model of type") as refusal:
            packed(folder, trial.causal, isolate)
        advice = str(refusal.value).partition("help:")[2]
        advised = {
            word for word, isolate in CHOICES.items() if f"={isolate!r}" in advice.replace('"', "'")
        }
        assert advised <= working.keys() & {"True", "mask"}


def test_the_table_lists_only_families_that_are_measured():
    listed = [entry.split(":")[0] for entry in TABLE.read_text().splitlines()[1:]]
    assert listed == [f"{role} {family}" for role, family in FAMILIES]


@pytest.mark.parametrize(("role", "family"), FAMILIES)
def test_a_family_gets_the_keys_that_keep_its_documents_apart_or_is_refused(
    folder_of, role, family
):
    trial = Trial(role, family)
    choices = trial.choices()
    assert line(role, family, choices) in TABLE.read_text().splitlines(), (
        "`python tests/isolation_trials.py` writes the table again"
    )
    assert_the_task_follows(trial, choices, folder_of(trial.config))


FULL = {"layer_types": ["full_attention"] * 2}
HYBRID = {"text_config": tiny_config("qwen3_next").to_dict()}


@pytest.mark.parametrize(
    ("role", "family", "settings"),
    [
        ("decoder", "mistral", {"sliding_window": None}),
        ("decoder", "qwen2", FULL | {"use_sliding_window": False}),
        ("decoder", "qwen2_moe", FULL | {"use_sliding_window": False}),
        ("decoder", "doge", {"is_moe": True}),
        ("decoder", "llama4_text", {"floor_scale": 4}),
        ("decoder", "fuyu", HYBRID),
    ],
)
def test_a_configuration_that_departs_from_its_family(folder_of, role, family, settings):
    trial = Trial(role, family, **settings)
    assert_the_task_follows(trial, trial.choices(), folder_of(trial.config))


def test_alibi_takes_positions_and_no_mask(folder_of):
    trial = Trial("decoder", "falcon", alibi=True)
    choices = trial.choices()
    assert "mask" not in choices
    assert_the_task_follows(trial, {"positions": choices["positions"]}, folder_of(trial.config))


def test_hrm_is_kept_apart_where_its_configuration_allows_flash_attention():
    assert {"True", "flash"} <= Trial("decoder", "hrm_text", prefix_lm=False).choices().keys()


@pytest.mark.parametrize("isolate", CHOICES.values())
@pytest.mark.parametrize(
    ("causal", "config", "cause"),
    [
        (True, {"model_type": "llama", "layer_types": ["mamba", "attention"]}, "`mamba` layers"),
        (True, {"model_type": "new", "text_config": {"model_type": "lfm2"}}, "not known to"),
        (True, {"model_type": "new", "mamba_d_state": 16}, "layers that carry a state"),
        (True, {"model_type": "gemma3_text", "use_bidirectional_attention": True}, "bidirectional"),
        (True, {"model_type": "llama", "is_causal": False}, "bidirectional"),
        (True, {"model_type": "bert"}, "bidirectional"),
        (False, {"model_type": "big_bird"}, "block-sparse"),
        (False, {"model_type": "bert", "is_decoder": True}, "causal attention"),
    ],
)
def test_no_keys_are_given_to_a_model_that_mixes_documents_anyway(
    folder_of, causal, config, cause, isolate
):
    with pytest.raises(fm.RecipeError, match=f'{cause}(.|\n)*help: leave.*packing="none"'):
        packed(folder_of(config), causal, isolate)


@pytest.mark.parametrize("config", [{"model_type": "new"}, {}])
def test_an_unknown_model_gets_only_the_keys_that_the_caller_names(folder_of, config):
    with pytest.raises(fm.RecipeError, match=r"not known to keep|no `config\.json`") as refusal:
        packed(folder_of(config), True, True)
    assert "isolate=" not in str(refusal.value).partition("help:")[2]
    batch = packed(folder_of(config), True, "positions")
    assert set(batch) == {"input_ids", "labels", "position_ids"}


def test_the_first_position_is_not_guessed_from_a_tokenizer(tmp_path):
    (tmp_path / "tokenizer.json").symlink_to(hub_file(ROBERTA, "tokenizer.json"))
    with pytest.raises(fm.RecipeError, match="start at 0, or at 2"):
        texts("a").masked_lm(tmp_path, isolate="mask").load()


def test_a_window_that_the_configuration_leaves_out_is_not_guessed(folder_of):
    with pytest.raises(fm.RecipeError, match="leaves out `sliding_window`"):
        packed(folder_of({"model_type": "mistral"}), True, "mask")


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_sdpa_gets_the_mask_in_the_models_type_as_cuda_demands(folder_of, dtype):
    config, seen = tiny_config("llama"), []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            if "scaled_dot_product" in function.__name__:
                seen.append(kwargs["attn_mask"].dtype)
            return function(*args, **kwargs or {})

    batch = packed(folder_of(config), True, "mask")
    batch["attention_mask"] = pickle.loads(
        pickle.dumps(batch["attention_mask"].to("cpu", copy=True))
    )
    model = tiny_model(config, causal=True).to(dtype)
    use_kernel(model, "sdpa")
    with Watch():
        loss = model(**batch).loss
    assert seen == [dtype] * 2
    assert type(loss) is torch.Tensor and loss.isfinite()


def test_a_compiled_model_takes_the_mask(folder_of):
    config = tiny_config("albert")
    batch, model = packed(folder_of(config), False, True), tiny_model(config, causal=False).half()
    compiled = torch.compile(model, backend="eager", fullgraph=True)
    assert torch.equal(compiled(**batch).logits, model(**batch).logits)


def part(isolate):
    return fm.read(CORPUS).causal_lm(GPT2, 32, isolate=isolate)


@pytest.mark.parametrize("isolate", [True, "mask"])
@pytest.mark.parametrize(
    "arrange",
    [
        lambda rows: rows.cache().batch(3, "pad"),
        lambda rows: rows.map(dict).batch(3),
        lambda rows: fm.mix(rows.shuffle().repeat(), rows.repeat()).batch(3),
        lambda rows: fm.mix(fm.mix(rows, rows), rows).cache().batch(3),
        lambda rows: fm.mix(rows.batch(3), rows.batch(3)),
    ],
)
def test_the_keys_of_a_whole_batch_come_through_any_arrangement(arrange, isolate):
    pipe = arrange(part(isolate))
    batch = next(iter(pipe))
    starts = np.flatnonzero(batch["position_ids"] == 0).tolist()
    if isolate is True:
        assert batch["use_cache"] is False
        assert batch["cu_seq_lens_q"].tolist() == [*starts, 96]
    else:
        assert ((batch["attention_mask"][:, 0] == 0).sum(-1) == batch["position_ids"] + 1).all()
    assert ("disable_cache" if isolate is True else "document_mask") in str(pipe.explain())


def test_a_mix_of_rows_that_are_kept_apart_differently_is_refused():
    with pytest.raises(fm.RecipeError, match="in different ways"):
        fm.mix(part(True), part("positions")).batch(2).load()


def test_masks_are_made_after_the_steps_before_batch():
    def look(row):
        assert "attention_mask" not in row
        return row

    rows = fm.read(CORPUS).masked_lm(MODERNBERT, 32, isolate="mask").map(look)
    assert next(iter(rows))["attention_mask"]["sliding_attention"].shape == (1, 32, 32)
    assert next(iter(rows.batch(2)))["attention_mask"]["full_attention"].shape == (2, 1, 32, 32)


def test_the_trainer_takes_the_keys_and_its_loss_is_the_models(tmp_path):
    from feedmill.hf import Trainer

    model = tf.GPT2LMHeadModel(tf.GPT2Config(n_embd=8, n_layer=1, n_head=2, initializer_range=0.5))
    rows = fm.read(CORPUS).take(2).causal_lm(GPT2, 32, isolate=True)
    args = tf.TrainingArguments(tmp_path, max_steps=1, per_device_eval_batch_size=4, use_cpu=True)
    trainer = Trainer(model, args, train_dataset=fm.mix(rows, rows), eval_dataset=rows)
    with torch.enable_grad():
        trainer.train()
    [whole] = rows.batch(100).load(framework="torch")
    assert len(whole["labels"]) % 4
    expected = float(model.eval()(**whole).loss)
    assert trainer.evaluate()["eval_loss"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_flash_bounds_finds_a_document_that_starts_at_any_place(dtype):
    rows = [np.r_[:start, : 100 - start].astype(dtype) for start in range(100)]
    [batch] = fm.from_records({"position_ids": row} for row in rows).flash_bounds().batch(100)
    assert list(batch["cu_seq_lens_q"]) == [*np.flatnonzero(np.concatenate(rows) == 0), 100 * 100]


def test_sizes_beyond_memory_are_errors():
    tasks = [
        f"causal_lm('{GPT2}', 131072, isolate='mask') | batch(1)",
        f"causal_lm('{GPT2}', 1024, isolate='mask') | batch(2000, 'pad')",
        f"causal_lm('{GPT2}', 2_000_000_000) | batch(1)",
        f"encode('{GPT2}') | shift_labels(2_000_000_000)",
        f"encode('{GPT2}') | pad_row(2_000_000_000)",
        f"encode('{GPT2}') | pad_row(131072) | document_mask",
    ]
    code = """
import resource, sys
import feedmill as fm
resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
for task in sys.argv[2:]:
    try:
        next(fm.read(sys.argv[1]).then(task).load(threads=1, errors="skip"))
    except fm.RecipeError as error:
        print(str(error).splitlines()[-1])
"""
    advice = python(code, CORPUS, *tasks).stdout.splitlines()
    assert [text[:20] for text in advice] == ["help: lower `length`"] * len(tasks)


def test_jax_shards_the_rows_and_leaves_the_bounds_whole():
    code = """
import sys
import jax
import feedmill as fm
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 2)
rows = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "data"), jax.P("data"))
pipe = fm.read(sys.argv[1]).causal_lm(sys.argv[2], 32, isolate=True).batch(2)
batch = next(pipe.load(framework="jax", device=rows))
print(batch["input_ids"].sharding == rows, batch["cu_seq_lens_q"].tolist(), batch["use_cache"])
"""
    assert python(code, CORPUS, GPT2).stdout == "True [0, 32, 64] False\n"
