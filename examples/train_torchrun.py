"""Trains a tiny language model on any number of ranks, and goes on from its last checkpoint.

torchrun --nproc-per-node 2 examples/train_torchrun.py OUT [STEPS]
"""

import os
import sys
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict

import feedmill as fm
from feedmill.torch import AllRanks

out, steps = Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 20
device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if torch.cuda.is_available() else "cpu")
if device.type == "cuda":
    torch.cuda.set_device(device)
dist.init_process_group("nccl" if device.type == "cuda" else "gloo")

corpus = fm.read(Path(__file__).parent / "corpus" / "*.jsonl")
pipe = corpus.shuffle().repeat().causal_lm("openai-community/gpt2", length=32).batch(4)
loader = pipe.load(seed=0, framework="torch", device=device)

layers = torch.nn.Sequential(torch.nn.Embedding(50257, 8), torch.nn.Linear(8, 50257))
model = torch.nn.parallel.DistributedDataParallel(layers.to(device))
optimizer = torch.optim.AdamW(model.parameters(), lr=0.05)


def state(step: int) -> dict[str, Any]:
    weights, moments = get_state_dict(model, optimizer)
    return {"model": weights, "optimizer": moments, "data": AllRanks(loader), "step": step}


saved = state(0)
# A checkpoint is whole once it has its metadata.
if whole := sorted(out.glob("step-*/.metadata")):
    dcp.load(saved, checkpoint_id=whole[-1].parent)
    set_state_dict(
        model, optimizer, model_state_dict=saved["model"], optim_state_dict=saved["optimizer"]
    )

for step, batch in zip(range(saved["step"] + 1, steps + 1), loader, strict=False):
    logits = model(batch["input_ids"][:, :-1])
    loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), batch["labels"][:, 1:].flatten())
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    if step % 5 == 0:
        dcp.save(state(step), checkpoint_id=out / f"step-{step:06}")
        if dist.get_rank() == 0:
            print(f"step {step}: loss {loss.item():.4f}")
dist.barrier()
dist.destroy_process_group()
