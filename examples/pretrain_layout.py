"""Pretrains a tiny, randomly initialised LayoutLMv3 on OCR pages, with all three objectives.

    python examples/pretrain_layout.py examples/pages
    python examples/pretrain_layout.py textract/ --images-path images/

Transformers has no pretraining heads for LayoutLMv2 or v3, so `Pretraining` adds them to either.
"""

import argparse
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from transformers import LayoutLMv3Config, LayoutLMv3Model, PreTrainedModel

import feedmill as fm

VOCABULARY = "FacebookAI/roberta-base"
NO_LOSS = -100


class Pretraining(nn.Module):
    """Heads on a `LayoutLMv2Model` or a `LayoutLMv3Model`, whose states start with the text's."""

    def __init__(self, backbone: PreTrainedModel) -> None:
        super().__init__()
        width = backbone.config.hidden_size
        self.backbone = backbone
        self.tokens = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.LayerNorm(width))
        self.token_bias = nn.Parameter(torch.zeros(backbone.config.vocab_size))
        self.matching = nn.Linear(width, 2)
        self.alignment = nn.Linear(width, 2)

    def forward(
        self, labels: Tensor, image_mask_label: Tensor, imline_mask_label: Tensor, **inputs: Tensor
    ) -> dict[str, Tensor]:
        text = self.backbone(**inputs).last_hidden_state[:, : labels.shape[1]]
        masked = labels != NO_LOSS
        embeddings = self.backbone.get_input_embeddings().get_parameter("weight")
        guesses = nn.functional.linear(self.tokens(text[masked]), embeddings, self.token_bias)
        covered = self.alignment(text).flatten(0, 1)
        losses = {
            "mvlm": cross_entropy(guesses, labels[masked]),
            # The rows that fill up a last batch have -100 here too.
            "tim": cross_entropy(self.matching(text[:, 0]), image_mask_label),
            "tia": cross_entropy(covered, imline_mask_label.flatten()),
        }
        return {"loss": losses["mvlm"] + losses["tim"] + losses["tia"], **losses}


def tiny_backbone() -> LayoutLMv3Model:
    config = LayoutLMv3Config(
        hidden_size=48,
        coordinate_size=8,
        shape_size=8,
        intermediate_size=96,
        num_hidden_layers=2,
        num_attention_heads=2,
        patch_size=32,
        max_position_embeddings=514,
        hidden_dropout_prob=0.0,
        attention_probs_dropout_prob=0.0,
    )
    return LayoutLMv3Model(config)


def train(pages: fm.Pipeline, steps: int, length: int, size: int) -> list[dict[str, float]]:
    """Gives the mean losses of each fifth of the steps."""
    torch.manual_seed(0)
    model = Pretraining(tiny_backbone())
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3, fused=True)
    batches = pages.shuffle().repeat().layoutlm(VOCABULARY, length, family="v3").batch(size)
    reports, recent = [], []
    for step, batch in enumerate(batches.take(steps).load(framework="torch"), 1):
        losses = model(**batch)
        losses.pop("loss").backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        recent.append({name: loss.item() for name, loss in losses.items()})
        if step % max(steps // 5, 1) == 0:
            reports.append({name: sum(r[name] for r in recent) / len(recent) for name in losses})
            print(f"step {step:4}", *(f"{name} {loss:.3f}" for name, loss in reports[-1].items()))
            recent = []
    return reports


def main() -> None:
    parser = argparse.ArgumentParser(description="Pretrains a tiny LayoutLMv3 on OCR pages.")
    own = Path(__file__).parent / "pages"
    parser.add_argument("pages", nargs="?", default=own, help="OCR files, or a manifest")
    parser.add_argument("--textract-path", help="the folder that a manifest's results are in")
    parser.add_argument("--images-path", help="the images' folder, if they are not beside the OCR")
    parser.add_argument("--steps", type=int, default=150)
    parser.add_argument("--length", type=int, default=64)
    parser.add_argument("--batch-size", type=int, default=8)
    options = parser.parse_args()
    pages = fm.read(
        options.pages, textract_path=options.textract_path, images_path=options.images_path
    )
    train(pages, options.steps, options.length, options.batch_size)


if __name__ == "__main__":
    main()
