"""`chat` on a vision-language model, as every contender must run it."""

import json
from pathlib import Path

from benches.workloads import chat

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
LENGTH, ROWS = 4096, 1


def write_qwen(folder: Path) -> str:
    """Qwen2.5-VL's processor and template, with SmolLM2's vocabulary, which needs no licence."""
    import transformers as tf

    tokenizer = tf.PreTrainedTokenizerFast.from_pretrained(chat.MODEL)
    frame = ["<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"]
    tokenizer.add_tokens(frame, special_tokens=True)
    images = tf.Qwen2VLImageProcessor(size={"shortest_edge": 3136, "longest_edge": 12_845_056})
    template = chat.template("qwen2_5_vl")
    videos = tf.Qwen2VLVideoProcessor()
    tf.Qwen2_5_VLProcessor(images, tokenizer, videos, template).save_pretrained(folder)
    (folder / "config.json").write_text(json.dumps({"model_type": "qwen2_5_vl"}))
    return str(folder)
