"""A tiny, random model of any of Transformers' families, and flash attention for the CPU."""

import contextlib
import itertools
import re
from unittest import mock

import torch
import transformers as tf
from transformers import modeling_flash_attention_utils as flash

VOCABULARY = 64
MASK_ID = 3
FLASH = "flash_attention_2"

# The sizes, by the families' names for them. Windows and chunks are shorter than a document.
SIZES = {
    r"(.*_)?vocab_size(_per_layer_input|_base)?|encoder_hash_byte_group_vocab": VOCABULARY,
    r"(attention_|true_)?hidden_size|d_model|n_embd|dim|emb_dim|word_embed_proj_dim": 32,
    r"hidden_size_global|intra_bottleneck_size|d_latents|num_latents": 32,
    r"(.*_)?embedding_(size|dim)|hidden_size_per_layer_input|lru_width|.*_embed_dim": 32,
    r".*intermediate_size.*|.*ffn_(dim|hidden_size)|d_inner|dff|dim_ff|hidden_dim": 32,
    r"(.*_)?(attention|key_value|kv)_heads|n_heads?|num_heads|index(er)?_n_heads": 2,
    r"linear_num_.*heads|num_query_groups|mamba_n_heads|n_mamba_heads|indexer_compress_ratio": 2,
    r"(.*_)?(head_dim|head_size)|d_head|dim_head|kv_channels|.*_rank": 16,
    r"qk_(nope|rope)_head_dim|rotary_dim": 8,
    r"(.*_)?(num|n)_(local_|routed_)?experts|zero_expert_num": 4,
    r"num_experts_per_tok(en)?|moe_k|moe_topk": 2,
    r"n_groups?|topk_group|num_expert_group": 1,
    r"max_position_embeddings|n_positions|n_ctx|max_seq_len": 64,
    r"sliding_window(_size)?|(keep_|attention_)?window_size|attention_window|local_attention": 6,
    r"(attention_|mamba_)?chunk_size|index_topk|indexer_budget": 4,
    r"mamba_d_state|(ssm_)?state_size": 4,
    r"num_self_attends_per_block|n_shared_experts|indexer_kv_heads": 1,
    r"num_kv_shared_layers|first_k_dense_replace": 0,
    r"pad_token_id|pad_index": 1,
    r"(bos|eos|cls|sep|decoder_start)_token_id": 2,
    r"mask_token_id": MASK_ID,
}
# Sizes that some families have no default for.
NEEDED = {
    "vocab_size",
    "head_dim",
    "num_key_value_heads",
    "num_experts_per_tok",
    "n_routed_experts",
    "n_shared_experts",
    "pad_token_id",
    "mask_token_id",
    "sliding_window",
    "indexer_n_heads",
    "indexer_kv_heads",
    "indexer_head_dim",
    "indexer_budget",
    "indexer_compress_ratio",
}
DEPTHS = r"num_(hidden_)?layers|n_layers?|(num_)?(de|en)coder_layers|num_blocks|depth"

# What the sizes alone leave unfit, and the layers that a family's published models have.
CONVOLUTION = {"layer_types": ["conv", "full_attention"]}
ROTARY = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 3, 3]}
WIDE_ATTENTION = {"attention_hidden_size": 64, "attention_head_dim": 32}
SETTINGS = {
    "bamba": {"mamba_d_head": 32},
    "big_bird": {"attention_type": "original_full"},
    "cohere_compass_text": {
        "rope_parameters": {"full_attention": ROTARY, "sliding_attention": ROTARY}
    },
    "dbrx": {"attn_config": {"kv_n_heads": 2, "rope_theta": 1e4, "clip_qkv": 8.0}},
    "esm": {"token_dropout": True, "position_embedding_type": "rotary"},
    "granitemoehybrid": {"mamba_d_head": 32, "layer_types": ["linear_attention", "full_attention"]},
    "kolibri1_1": {"index_num_heads": 1},
    "lfm2": CONVOLUTION,
    "lfm2_moe": CONVOLUTION,
    "llama4_text": {"floor_scale": 24},
    "mamba2": {"head_dim": 32},
    "mimo_v2_flash": {"num_key_value_heads": 1, "head_dim": 24},
    "minimax_m3_vl_text": {"layer_types": ["indexed_attention", "full_attention"]},
    "reformer": {
        "axial_pos_embds": False,
        "attn_layers": ["local"] * 2,
        "local_attn_chunk_length": 4,
    },
    "xmod": {"default_language": "en_XX"},
    "zamba": WIDE_ATTENTION | {"layers_block_type": ["hybrid"] * 2},
    "zamba2": WIDE_ATTENTION,
    "zaya": {"num_experts_per_tok": 1},
}


def shrunk(config):
    """The arguments for a tiny `config`, with a layer of each kind that it has."""
    settings = config.to_dict()
    depth = getattr(config, "num_hidden_layers", None)
    kinds = list(dict.fromkeys(settings.get("layer_types") or []))
    # Published models use sliding layers that their family's defaults leave off.
    both = ["sliding_attention", "full_attention"]
    if kinds and "sliding_window" in settings and set(kinds) <= set(both):
        kinds = settings["layer_types"][:2] = both
    layers, tiny = max(2, len(kinds)), {}
    for name, value in settings.items():
        if name in config.sub_configs and value:
            tiny[name] = shrunk(getattr(config, name)) | {"model_type": value.get("model_type")}
        elif type(value) is list and len(value) == depth and name != "architectures":
            distinct = [item for at, item in enumerate(value) if item not in value[:at]]
            tiny[name] = list(itertools.islice(itertools.cycle(distinct), layers))
        elif name == "use_sliding_window":
            tiny[name] = True
        elif type(value) is int and re.fullmatch(DEPTHS, name):
            tiny[name] = layers
        elif type(value) is int or (value is None and name in NEEDED):
            sizes = [size for names, size in SIZES.items() if re.fullmatch(names, name)]
            tiny |= {name: sizes[-1]} if sizes else {}
    if "qk_rope_head_dim" in tiny and "head_dim" in tiny:
        tiny["head_dim"] = tiny["qk_rope_head_dim"]
    return tiny | SETTINGS.get(config.model_type, {})


def tiny_config(family, **settings):
    return tf.AutoConfig.for_model(family, **shrunk(tf.AutoConfig.for_model(family)) | settings)


def tiny_model(config, causal):
    """A model with noise in every weight, so that no gate that starts shut hides a leak."""
    torch.manual_seed(0)
    auto = tf.AutoModelForCausalLM if causal else tf.AutoModelForMaskedLM
    model = auto.from_config(config, attn_implementation="eager", dtype=torch.float32).eval()
    for weight in model.parameters():
        weight.data += 0.2 * torch.randn_like(weight)
    return model


def kernels(model):
    """The implementations of attention that the model supports."""
    supported = {"eager": True, "sdpa": model._supports_sdpa, FLASH: model._supports_flash_attn}
    return [name for name, is_supported in supported.items() if is_supported]


def use_kernel(model, name):
    # `set_attn_implementation` would look for a GPU and the package.
    for module in model.modules():
        if isinstance(getattr(module, "config", None), tf.PreTrainedConfig):
            module.config._attn_implementation = name


def _attend(q, k, v, causal=False, softmax_scale=None, window_size=(-1, -1), **_):
    """`flash_attn_func`, on tensors of [rows, tokens, heads, width]."""
    distance = torch.arange(q.shape[1])[:, None] - torch.arange(k.shape[1])
    before, after = (reach if reach >= 0 else k.shape[1] for reach in window_size)
    visible = (distance <= before) & (-distance <= (0 if causal else after))
    q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    attend = torch.nn.functional.scaled_dot_product_attention
    return attend(q, k, v, visible, scale=softmax_scale, enable_gqa=True).transpose(1, 2)


def _attend_within_bounds(
    q, k, v, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k, window_size=(-1, -1),
    softcap=0.0, **options,
):  # fmt: skip
    """`flash_attn_varlen_func`, on tensors of [tokens, heads, width]."""
    lengths = cu_seqlens_q.diff().tolist()
    assert cu_seqlens_q.dtype == torch.int32
    assert torch.equal(cu_seqlens_q, cu_seqlens_k)
    assert max(lengths) <= min(max_seqlen_q, max_seqlen_k)
    documents = zip(*(x[None].split(lengths, 1) for x in (q, k, v)), strict=True)
    return torch.cat([_attend(*qkv, window_size=window_size, **options)[0] for qkv in documents])


@contextlib.contextmanager
def flash_on_the_cpu():
    """Stands in for the two kernels alone, so that Transformers' own code chooses between them."""
    functions = _attend, _attend_within_bounds, None, flash._pad_input, flash._unpad_input
    with (
        mock.patch.object(flash, "_lazy_imports", return_value=functions),
        mock.patch.object(flash, "_loaded_implementation", None),
        # The real kernels need half precision, which would blur the comparisons.
        mock.patch("transformers.integrations.flash_attention.get_target_dtype", return_value=None),
    ):
        yield
