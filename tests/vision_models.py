"""Folders for the vision-language families that the hub's gates keep from tests, and photos.

Each has Transformers' own processor, a stock template, and a tokenizer in which newlines merge.
"""

import hashlib
import io

import numpy as np
import transformers as tf
from PIL import Image
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

from chats import says, source

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
VOCABULARY = 1500
TEXT = {
    "vocab_size": VOCABULARY,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 8192,
}
TOWER = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
TOWER |= {"num_attention_heads": 2, "image_size": 32, "patch_size": 8}
ROTARY = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 3, 3]}


def tokenizer(special, starts=False, **names):
    vocabulary = [*sorted(pre_tokenizers.ByteLevel.alphabet()), "ĊĊ", "ĊĊĊ", "ĠA"]
    merges = [("Ċ", "Ċ"), ("ĊĊ", "Ċ"), ("Ġ", "A")]
    inner = Tokenizer(models.BPE({piece: n for n, piece in enumerate(vocabulary)}, merges))
    inner.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    inner.decoder = decoders.ByteLevel()
    inner.add_special_tokens(["<pad>", "<eos>", "<bos>", *special])
    if starts:
        bos = [("<bos>", inner.token_to_id("<bos>"))]
        inner.post_processor = processors.TemplateProcessing("<bos> $A", "<bos> $A $B:1", bos)
    ends = {"pad_token": "<pad>", "eos_token": "<eos>", "bos_token": "<bos>"}
    return tf.PreTrainedTokenizerFast(tokenizer_object=inner, **ends, extra_special_tokens=names)


def qwen(family):
    frame = ["<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"]
    words = tokenizer(["<|im_start|>", "<|im_end|>", *frame])
    is_third = family.startswith("qwen3")
    size = {"shortest_edge": 56 * 56, "longest_edge": 160 * 160}
    third = {"patch_size": 16, "image_mean": [0.5] * 3, "image_std": [0.5] * 3} if is_third else {}
    kind = {"qwen2_vl": tf.Qwen2VLProcessor, "qwen2_5_vl": tf.Qwen2_5_VLProcessor}
    kind = kind.get(family, tf.Qwen3VLProcessor)
    # Its part for videos would need torchvision.
    parts = {"get_attributes": classmethod(lambda _: ["image_processor", "tokenizer"])}
    processor = type(kind.__name__, (kind,), parts)(
        tf.Qwen2VLImageProcessorPil(size=size, **third),
        words,
        chat_template=source("qwen3_vl" if is_third else "qwen2_5_vl"),
    )
    tower = {"depth": 2, "num_heads": 2, "hidden_size": 32, "intermediate_size": 16}
    tower |= {"embed_dim": 32} if family == "qwen2_vl" else {"out_hidden_size": 32}
    tower |= {"deepstack_visual_indexes": [0], "num_position_embeddings": 16} if is_third else {}
    experts = {"num_experts": 2, "num_experts_per_tok": 1, "moe_intermediate_size": 16}
    text = TEXT | {"rope_parameters": dict(ROTARY)} | (experts if "moe" in family else {})
    names = ["vision_start", "vision_end", "image", "video"]
    ids = zip(names, words.convert_tokens_to_ids(frame), strict=True)
    ids = {f"{name}_token_id": id for name, id in ids}
    return processor, {"text_config": text, "vision_config": tower, **ids}


def idefics(family):
    """As in the large Idefics3, the tags of the rows and columns are no tokens."""
    words = tokenizer(["<|begin_of_text|>", "<global-img>"], starts=True)
    edges = {"size": {"longest_edge": 90}, "max_image_size": {"longest_edge": 32}}
    processor = tf.Idefics3Processor(
        tf.Idefics3ImageProcessorPil(**edges), words, 4, chat_template=source("smolvlm")
    )
    text = TEXT | {"model_type": "llama", "pad_token_id": words.pad_token_id}
    settings = {"image_token_id": processor.image_token_id, "pad_token_id": words.pad_token_id}
    return processor, {"text_config": text, "vision_config": TOWER, "scale_factor": 2, **settings}


def gemma(family):
    names = {"boi_token": "<start_of_image>", "eoi_token": "<end_of_image>"}
    names["image_token"] = "<image_soft_token>"
    words = tokenizer(["<start_of_turn>", "<end_of_turn>", *names.values()], True, **names)
    images = tf.Gemma3ImageProcessorPil(size={"height": 32, "width": 32})
    processor = tf.Gemma3Processor(images, words, source("gemma3"), image_seq_length=4)
    layers = {"sliding_window": 20, "layer_types": ["sliding_attention", "full_attention"]}
    settings = {"mm_tokens_per_image": 4, "image_token_index": words.image_token_id}
    return processor, {"text_config": TEXT | layers, "vision_config": TOWER, **settings}


def paligemma(family):
    images = tf.SiglipImageProcessorPil(size={"height": 32, "width": 32})
    images.image_seq_length = 16
    processor = tf.PaliGemmaProcessor(images, tokenizer([]))
    text, tower = TEXT | {"model_type": "gemma"}, TOWER | {"model_type": "siglip_vision_model"}
    settings = {"projection_dim": 32, "image_token_index": processor.image_token_id}
    return processor, {"text_config": text, "vision_config": tower, **settings}


PACKED = {"idefics3": idefics, "smolvlm": idefics, "gemma3": gemma}
PACKED |= dict.fromkeys(["qwen2_vl", "qwen2_5_vl", "qwen3_vl", "qwen3_vl_moe"], qwen)
FAMILIES = PACKED | {"paligemma": paligemma}


def save(family, folder):
    """Saves a family's processor and configuration, and returns them."""
    processor, settings = FAMILIES[family](family)
    config = tf.AutoConfig.for_model(family, **settings)
    processor.save_pretrained(folder)
    config.save_pretrained(folder)
    return processor, config


def photo(height, width, seed=0, format="JPEG", mode="RGB", **options):
    """A file of smooth noise."""
    noise = np.random.default_rng(seed).integers(0, 256, (5, 5, len(mode)), np.uint8)
    image = Image.fromarray(noise.squeeze()).resize((width, height), Image.Resampling.BICUBIC)
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def digest(batches):
    total = hashlib.sha256()
    for name, value in (field for batch in batches for field in sorted(batch.items())):
        total.update(f"{name}{np.shape(value)}".encode() + np.asarray(value).tobytes())
    return total.hexdigest()


def opened(file):
    return Image.open(io.BytesIO(file))


def typed(*parts):
    """A content of texts, and of an image for each `None`."""
    return [{"type": "image"} if it is None else {"type": "text", "text": it} for it in parts]


def about(images, question="What is it?", answer="A thing."):
    messages = [
        says("user", typed(*[None] * len(images), question)),
        says("assistant", typed(answer)),
    ]
    return {"messages": messages, "images": images}


def numbered(count):
    """Conversations of up to two small images, each of which says its number."""
    sizes = np.random.default_rng(0).integers(20, 120, (count, 2, 2)).tolist()
    images = [[photo(*size, seed=n) for size in own[: (n + 1) % 3]] for n, own in enumerate(sizes)]
    return [about(own, "Which?" * (1 + n % 4), f"Number {n}.") for n, own in enumerate(images)]


def processed(processor, record):
    """What the processor makes of one conversation, as tensors."""
    images = [opened(file) for file in record["images"]] or None
    if isinstance(processor, tf.PaliGemmaProcessor):
        prompt, answer = (message["content"][-1]["text"] for message in record["messages"])
        text = "<image>" * len(images) + prompt
        return dict(processor(images=[images], text=[text], suffix=[answer], return_tensors="pt"))
    text = processor.apply_chat_template(record["messages"])
    images = images and [images]
    return dict(
        processor(images=images, text=[text], add_special_tokens=False, return_tensors="pt")
    )
