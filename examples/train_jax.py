"""Trains a tiny language model with JAX, each batch split over all devices.

python examples/train_jax.py
"""

from pathlib import Path

import jax
import jax.numpy as jnp
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import feedmill as fm

Arrays = dict[str, jax.Array]

corpus = fm.read(Path(__file__).parent / "corpus" / "*.jsonl")
pipe = corpus.shuffle().repeat().causal_lm("openai-community/gpt2", length=32, dtype="int32")
rows = NamedSharding(Mesh(jax.devices(), "data"), PartitionSpec("data"))
loader = pipe.batch(2 * jax.local_device_count()).load(seed=0, framework="jax", device=rows)


def loss_of(weights: Arrays, batch: Arrays) -> jax.Array:
    logits = weights["in"][batch["input_ids"][:, :-1]] @ weights["out"] + weights["bias"]
    labels = batch["labels"][:, 1:]
    chosen = jnp.take_along_axis(jax.nn.log_softmax(logits), labels.clip(0)[..., None], -1)
    return -chosen[..., 0].mean(where=labels != -100)


@jax.jit
def train(weights: Arrays, batch: Arrays) -> tuple[Arrays, jax.Array]:
    loss, gradients = jax.value_and_grad(loss_of)(weights, batch)
    return jax.tree.map(lambda w, g: w - 0.1 * jnp.sign(g), weights, gradients), loss


weights = {
    "in": 0.1 * jax.random.normal(jax.random.key(0), (50257, 4)),
    "out": jnp.zeros((4, 50257)),
    "bias": jnp.zeros(50257),
}
for step, batch in zip(range(1, 16), loader, strict=False):
    weights, loss = train(weights, batch)
    if step % 5 == 0:
        print(f"step {step}: loss {loss:.4f}")
