"""Measures which batches keep a row's documents apart, in each of Transformers' families.

`python tests/isolation_trials.py` writes what it finds to the table that Feedmill is built with.
"""

import copy
import inspect

import torch
from transformers.models.auto import modeling_auto as auto

from feedmill._attention_mask import AttentionMask
from helpers import ROOT
from tiny_models import (
    FLASH,
    MASK_ID,
    VOCABULARY,
    flash_on_the_cpu,
    kernels,
    tiny_config,
    tiny_model,
    use_kernel,
)

TABLE = ROOT / "crates" / "feedmill-ops" / "src" / "family" / "isolation.txt"

# These take more than ids, need another package, or find no other token in a row without a GPU.
UNMEASURED = {
    "dots3_note",
    "gemma3n",
    "gemma4_assistant",
    "gemma4_unified_assistant",
    "mra",
    "musicgen",
    "musicgen_melody",
}
FAMILIES = [
    (role, name)
    for role, names in [
        ("decoder", auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES),
        ("encoder", auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES),
    ]
    for name in names
    if name not in UNMEASURED
]

# The lengths of each row's documents. The second document is the same in every row. The first has
# other tokens in the second row, and another length in the third, whose last is the padding.
LENGTHS = [[7, 13, 4], [7, 13, 4], [3, 13, 8]]
LENGTH = sum(LENGTHS[0])


def second_documents(rows):
    return [row[a : a + b] for row, (a, b, _) in zip(rows, LENGTHS, strict=True)]


def token_ids():
    ids = torch.randint(8, VOCABULARY, (3, LENGTH), generator=torch.Generator().manual_seed(0))
    ids[0, 1] = MASK_ID
    original, *copies = second_documents(ids)
    for document in copies:
        document[:] = original
    return ids


def positions(first):
    return torch.tensor([[first + at for n in row for at in range(n)] for row in LENGTHS])


def bounds():
    lengths = [length for row in LENGTHS for length in row]
    ends = torch.tensor([0, *lengths]).cumsum(0, dtype=torch.int32)
    most = max(lengths)
    return {
        "cu_seq_lens_q": ends,
        "cu_seq_lens_k": ends,
        "max_length_q": most,
        "max_length_k": most,
    }


def mask(causal, reach=LENGTH):
    numbers = (positions(0) == 0).cumsum(1)
    distance = torch.arange(LENGTH)[:, None] - torch.arange(LENGTH)
    near = (distance <= reach) & (-distance <= (0 if causal else reach))
    visible = (numbers[:, :, None] == numbers[:, None, :]) & near
    lowest = torch.finfo(torch.float32).min
    return torch.where(visible, 0.0, lowest)[:, None].as_subclass(AttentionMask)


def counts_from_the_pad_id(model):
    holders = [inspect.getmodule(model), *model.modules()]
    return any(hasattr(holder, "create_position_ids_from_input_ids") for holder in holders)


class Trial:
    """One tiny model, and the keys that keep its documents apart."""

    def __init__(self, role, family, **settings):
        self.causal = role == "decoder"
        if self.causal and family in auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES:
            settings = {"is_decoder": True} | settings
        self.config = tiny_config(family, **settings)
        self.model = tiny_model(copy.deepcopy(self.config), self.causal)
        self.ids = token_ids()
        self.positions = {"position_ids": positions(2 * counts_from_the_pad_id(self.model))}
        self.no_cache = {"use_cache": False} if self.causal else {}
        self.alone, document = {}, second_documents(self.ids)[0][None]
        for kernel in kernels(self.model):
            try:
                use_kernel(self.model, kernel)
                self.alone[kernel] = self.model(input_ids=document, **self.no_cache).logits[0]
            except ValueError:
                # This is how Transformers says that the kernel cannot serve the configuration.
                assert kernel != "eager"
        assert self.outcome("eager", self.no_cache) == "leaks", "the trial could find no leak"

    def outcome(self, kernel, keys):
        """Whether the second document's logits depend on the first, and are those of it alone."""
        use_kernel(self.model, kernel)
        try:
            logits = second_documents(self.model(input_ids=self.ids, **keys).logits)
        except Exception:
            return "raises"
        alone = self.alone[kernel]
        margin = {"rtol": 0, "atol": 2e-4 * float(alone.std())}
        if not torch.allclose(logits[0], logits[1], **margin):
            return "leaks"
        return "apart" if all(torch.allclose(own, alone, **margin) for own in logits) else "differs"

    def works(self, keys, model_kernels):
        return all(self.outcome(kernel, keys) == "apart" for kernel in model_kernels)

    def works_in_half_precision(self, keys, model_kernels):
        for dtype in (torch.bfloat16, torch.float16):
            model = copy.deepcopy(self.model).to(dtype)
            for kernel in model_kernels:
                use_kernel(model, kernel)
                one, other, _ = second_documents(model(input_ids=self.ids, **keys).logits)
                # This also fails for NaN.
                if not torch.equal(one, other):
                    return False
        return True

    def masks(self):
        """Each form that the model's 4-D mask may have."""
        text, full = self.config.get_text_config().to_dict(), mask(self.causal)
        yield "mask", full
        if width := text.get("local_attention", 0) // 2 or text.get("sliding_window"):
            window = mask(self.causal, width - 1 if self.causal else width)
            yield "mask=window", window
            yield "mask=layers", {"full_attention": full, "sliding_attention": window}

    def choices(self):
        """The keys that each working value of `isolate` stands for, by its word in the table."""
        masking = [kernel for kernel in self.alone if kernel != FLASH]
        has_flash, found = FLASH in self.alone, {}
        if self.works(self.positions | self.no_cache, masking):
            found["positions"] = self.positions
        everything = self.positions | bounds() | self.no_cache
        if has_flash and self.works(everything, [FLASH]):
            found["flash"] = self.positions | bounds()
        for word, masks in self.masks():
            keys = self.positions | {"attention_mask": masks}
            # Flash attention takes no such mask, and must fail rather than pass over it.
            if (
                self.works(keys, masking)
                and self.works_in_half_precision(keys, masking)
                and (not has_flash or self.outcome(FLASH, keys) in ("raises", "apart"))
            ):
                found[word] = keys
                if "positions" not in found and not (self.causal and has_flash):
                    found["True"] = keys | self.no_cache
                break
        if "positions" in found and self.works(everything, self.alone):
            found["True"] = everything
        return found


def line(role, family, choices):
    return " ".join([f"{role} {family}:", *sorted(choices)])


if __name__ == "__main__":
    with flash_on_the_cpu(), torch.no_grad():
        lines = [line(*family, Trial(*family).choices()) for family in FAMILIES]
    header = (
        "# Written by tests/isolation_trials.py: the values of `isolate` that work in each family."
    )
    TABLE.write_text("\n".join([header, *lines, ""]))
