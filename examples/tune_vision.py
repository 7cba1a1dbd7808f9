"""Tunes a tiny, new SmolVLM to write COCO's captions. With --pretrained it tunes the published one.

python examples/tune_vision.py captions_val2017.json [--pretrained]
"""

import sys
from collections.abc import Iterator
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForImageTextToText

import feedmill as fm

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"


def conversation(record: dict[str, Any], rng: Any) -> dict[str, Any]:
    """Each epoch picks another of the photo's captions."""
    caption = str(rng.choice(record["captions"]["text"]))
    return {"image": record["image"], "prompt": "Write a caption.", "completion": caption}


def tiny_model() -> Any:
    config = AutoConfig.from_pretrained(MODEL)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2}
    config.text_config.update(sizes | {"num_attention_heads": 1, "num_key_value_heads": 1})
    config.vision_config.update(sizes | {"num_attention_heads": 1})
    return AutoModelForImageTextToText.from_config(config, dtype=torch.float32)


def train(model: Any, captions: str, steps: int, rate: float) -> Iterator[float]:
    chats = fm.read(captions).shuffle().repeat().map(conversation)
    # One tile for each photo, in place of a dozen, lets this run on a CPU.
    rows = chats.chat(MODEL, length=384, max_images=4, processor={"do_image_splitting": False})
    optimizer = torch.optim.AdamW(model.parameters(), rate)
    for batch in rows.batch(1).take(steps).load(framework="torch", device=model.device):
        loss = model(**batch).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        yield loss.item()


if __name__ == "__main__":
    torch.manual_seed(0)
    if "--pretrained" in sys.argv:
        model, rate = AutoModelForImageTextToText.from_pretrained(MODEL, dtype=torch.float32), 2e-5
    else:
        model, rate = tiny_model(), 3e-3
    model.to("cuda" if torch.cuda.is_available() else "cpu").train()
    for step, loss in enumerate(train(model, sys.argv[1], 40, rate), 1):
        print(f"step {step}: loss {loss:.3f}")
