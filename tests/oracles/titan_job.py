"""Trains torchtitan's debug model on a CPU, and notes each rank's microbatches.

torchtitan asks a GPU for its memory figures and its attention kernel. Only those two are replaced.
"""

import json
import sys
from pathlib import Path
from unittest import mock

import torch
from torchtitan.tools import utils

torch.compiler.set_stance("force_eager")
utils.device_type, utils.device_module = "cpu", mock.MagicMock()
utils.device_module.configure_mock(
    **{
        "device_count.return_value": 1,
        "current_device.return_value": 0,
        "get_device_name.return_value": "CPU",
        "get_device_properties.return_value.total_memory": 1 << 30,
        "memory_stats.return_value": {},
    }
)

from torchtitan.components.checkpointer import CheckpointManager  # noqa: E402
from torchtitan.models.common.attention import attention  # noqa: E402
from torchtitan_recipes.tests.models.llama3 import llama3_debugmodel  # noqa: E402

from feedmill.torchtitan import DataLoader  # noqa: E402


def attend_within_documents(q, k, v, bounds, *_, scale=None, **__):
    document = torch.bucketize(torch.arange(len(q)), bounds, right=True)
    allowed = (document[:, None] == document).tril()
    heads = [tensor.transpose(0, 1).float() for tensor in (q, k, v)]
    attend = torch.nn.functional.scaled_dot_product_attention
    return attend(*heads, allowed, scale=scale, enable_gqa=True).transpose(0, 1).to(v.dtype)


attention.varlen_attn = attend_within_documents

recipe, tokenizer, folder, steps = sys.argv[1:]
config = llama3_debugmodel(seq_len=32)
config.model.layers = config.model.layers[:1]
config.hf_assets_path, config.dump_folder = tokenizer, folder
config.training.steps, config.training.disable_cuda_graphs = int(steps), True
config.training.num_tokens_per_microbatch_per_dp_rank = 64
config.training.mixed_precision_param = "float32"
config.training.num_tokens_per_train_step = 128
config.checkpointer = CheckpointManager.Config(interval=3, last_save_model_only=False)
config.dataloader = DataLoader.Config(recipe=recipe)

trainer, seen, losses = config.build(), [], []
generate, log = trainer.microbatch_generator, trainer.metrics_processor.log
trainer.microbatch_generator = lambda loader: (
    seen.append(it.input.tolist()) or it for it in generate(loader)
)
trainer.metrics_processor.log = lambda step, loss, *rest, **more: (
    losses.append([step, loss]) or log(step, loss, *rest, **more)
)
# Gloo has no weighted sum.
for module in trainer.engine.model_parts[0].modules():
    if isinstance(module, torch.distributed.fsdp.FSDPModule):
        module.set_force_sum_reduction_for_comms(True)
trainer.train()
trainer.close()
name = f"until-{steps}-rank-{torch.distributed.get_rank()}.json"
(Path(folder) / name).write_text(json.dumps({"inputs": seen, "losses": losses}))
torch.distributed.destroy_process_group()
