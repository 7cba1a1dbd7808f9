"""The modules of `feedmill.compat` that have upstream's names, which `generate.py` writes."""

from typing import Any, NamedTuple

Op = dict[str, Any]


class Module(NamedTuple):
    """What one of upstream's modules holds.

    `ops` names its ops, each as `op` if its function is `get_op`, and else as `function=op`.
    `others` has, by the module that they come from, the names that are written by hand.
    """

    ops: str = ""
    others: dict[str, str] = {}  # noqa: RUF012


BIG_VISION = {
    "builder": Module(others={"._registry": "get_preprocess_fn"}),
    "registry": Module(
        others={"._registry": "Registry temporary_ops", ".._preprocessing": "parse_name"}
    ),
    "tokenizer": Module(
        others={"._registry": "get_extra_tokens get_tokenizer", "._tokenizers": "Tokenizer"}
    ),
    "utils": Module(others={"._registry": "InKeyOutKey", ".._preprocessing": "maybe_repeat"}),
    "ops_general": Module(
        """value_range onehot keep drop copy squeeze_last_dim concat pad_to_shape flatten reshape
        setdefault choice choice_no_replacement"""
    ),
    "ops_image": Module(
        """decode resize resize_small resize_long inception_crop decode_jpeg_and_inception_crop
        random_crop central_crop get_random_flip_lr=flip_lr vgg_value_range clip_value_range"""
    ),
    "ops_text": Module(
        """get_pp_tokenize=tokenize coco_captions get_pp_clip_i1k_label_names=clip_i1k_label_names
        lower strfmt""",
        {
            "._registry": "SentencepieceTokenizer __getattr__",
            "._tokenizers": "KNOWN_TOKENIZERS create_tokenizer tokenize",
        },
    ),
    "archive.randaug": Module("randaug"),
    "proj.flaxformer.bert_ops": Module("get_pp_bert_tokenize=bert_tokenize"),
    "proj.image_text.ops_naflex": Module(
        "resize_to_sequence central_crop_to_sequence patchify tuplify"
    ),
    "proj.paligemma.ops": Module(
        "tolen get_tokenize=tok masked_concat strjoin majority getidx=getidx"
    ),
    "proj.paligemma.sciqa_ops": Module("sci_qa_choices_shuffle=sci_qa_choices_shuffle"),
    "proj.paligemma.video": Module(
        "video_ensure_shape=video_ensure_shape stack_images=stack_images"
    ),
    "proj.paligemma.widgetcap": Module("draw_bbox"),
    "proj.uvim.pp_ops": Module(
        "rgb_to_grayscale_to_rgb inception_box crop_box randu det_fliplr strong_hash"
    ),
}

SCENIC = {
    "builder": Module(others={"._ops": "get_preprocess_fn"}),
    "registry": Module(others={"._ops": "Registry", ".._preprocessing": "parse_name"}),
    "utils": Module(others={"._ops": "InKeyOutKey", ".._preprocessing": "maybe_repeat"}),
    "dataset_utils": Module(
        others={
            "._batches": "Dataset maybe_pad_batch mixup shard tf_to_numpy unshard",
            "._data": "distribute get_dataset_tfds get_num_examples make_pipeline",
        }
    ),
    "ops": Module(
        """get_color_distortion=color_distort random_brightness random_saturation random_hue
        random_contrast decode decode_grayscale pad resize resize_small inception_crop
        decode_jpeg_and_inception_crop decode_jpeg_and_center_crop decode_jpeg_and_random_crop
        random_crop central_crop central_crop_longer get_random_flip_lr=flip_lr
        get_random_flip_ud=flip_ud get_random_rotation=random_rotate
        get_random_rotation90=random_rotate90 rotate value_range value_range_mc delete_field
        replicate standardize select_channels extract_patches onehot keep drop copy randaug
        patchify=patchify"""
    ),
    "data_utils": Module(
        """get_pp_clip_i1k_label_names=clip_i1k_label_names coco_captions t5_tokenize
        list_t5_tokenize multi_t5_tokenize get_qa_pair=get_qa_pair get_vqa_pair=get_vqa_pair
        get_vqa_knowledge=get_vqa_knowledge get_wit_knowledge=get_wit_knowledge
        get_table_knowledge=get_table_knowledge""",
        {
            "._data": "_extract_wit_features get_data",
            "._ops": """BOS_ID CAPTION_PREFIX EOS_ID KNOWLEDGE_PREFIX MASK_TOKEN_ID PROMPT_LENGTH
            SEP_ID VOCAB_SIZE_T5 VQA_PREFIX filter_text_length inception_crop map_generation_split
            sample_retr_image""",
        },
    ),
}

DIALECTS = {"big_vision": BIG_VISION, "scenic": SCENIC}


def parameters(params: list[Op]) -> tuple[str, list[str], list[str]]:
    """A signature's parameters; those that are passed by position; and the dicts of keywords."""
    signature = ", ".join(
        f"{p['stars']}{p['name']}: {p['type']}" + (f" = {p['default']}" if p["default"] else "")
        for p in params
    )
    required = [p["stars"] + p["name"] for p in params if not p["default"] and p["stars"] != "**"]
    optional = [f"{p['name']}=({p['name']}, {p['default']})" for p in params if p["default"]]
    keywords = [f"_changed({', '.join(optional)})"] * bool(optional)
    return signature, required, keywords + [p["name"] for p in params if p["stars"] == "**"]


def function(name: str, op: Op, dialect: str) -> str:
    params = op["params"]
    if dialect == "scenic" and [p["name"] for p in params[-3:]] == ["key", "inkey", "outkey"]:
        params = [*params, {**params[-3], "name": "data_key"}]
    signature, required, keywords = parameters(params)
    arguments = [repr(dialect), repr(op["name"]), *required, *(f"**{each}" for each in keywords)]
    return (
        f'\n\ndef {name}({signature}) -> PreprocessFn:\n    """The op `{op["name"]}`."""\n'
        f"    return built_in({', '.join(arguments)})\n"
    )


def source(dialect: str, name: str, module: Module, ops: dict[str, Op]) -> str:
    """A module's code, which has more imports than it needs."""
    up = "." * name.count(".")
    lines = [
        f'"""Stands for upstream\'s `{name}`. scripts/generate.py writes this."""\n',
        "from collections.abc import Sequence",
        "from typing import Literal",
        f"from {up}..._ops import StrPath, _changed",
        f"from {up}.._preprocessing import PreprocessFn, built_in",
    ]
    for origin, names in module.others.items():
        lines += [f"from {origin} import {each} as {each}" for each in names.split()]
    for entry in module.ops.split():
        given, _, op = entry.rpartition("=")
        lines += [function(given or f"get_{op}", ops.get(f"{dialect}.{op}") or ops[op], dialect)]
    return "\n".join(lines) + "\n"


def files(ops: list[Op]) -> dict[str, str]:
    """The code of each module and of its packages, by its path."""
    by_name, found = {op["name"]: op for op in ops}, {}
    for dialect, modules in DIALECTS.items():
        root = f"python/feedmill/compat/{dialect}"
        for name, module in modules.items():
            *packages, _ = parts = name.split(".")
            for depth in range(1, len(packages) + 1):
                found[f"{root}/{'/'.join(packages[:depth])}/__init__.py"] = ""
            found[f"{root}/{'/'.join(parts)}.py"] = source(dialect, name, module, by_name)
    return found
