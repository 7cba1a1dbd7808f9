"""What `scripts/old-torch` runs. It needs no package but torch, NumPy and zstandard."""

import tempfile
from pathlib import Path

import numpy as np
import torch

import feedmill as fm
from launch import torchrun

print("torch", torch.__version__)

mask = np.triu(np.full((1, 4, 4), -1e9, np.float32), 1)
[batch] = fm.from_records([{"attention_mask": mask, "labels": 1}]).batch(1).load(framework="torch")
values = torch.rand(1, 1, 4, 8, dtype=torch.bfloat16)
attend = torch.nn.functional.scaled_dot_product_attention
masked = attend(values, values, values, batch["attention_mask"])
torch.testing.assert_close(masked, attend(values, values, values, is_causal=True))
assert (batch["attention_mask"] + values[..., :4]).dtype is torch.bfloat16
assert batch["labels"].dtype is torch.int64

for backend in ["fake", "gloo"]:
    torchrun(2, "tests/jobs/without_gloo.py", backend)

with tempfile.TemporaryDirectory() as folder:
    _, first, _ = torchrun(2, "examples/train_torchrun.py", Path(folder), 5)
    _, second, _ = torchrun(1, "examples/train_torchrun.py", Path(folder), 10)
assert [line.split()[1] for line in (first + second).splitlines()] == ["5:", "10:"]
print("passed")
