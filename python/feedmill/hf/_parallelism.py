"""Which kinds of model parallelism a `Trainer` may run on a pipeline's batches."""

from typing import Any

from .._errors import RecipeError
from .._frameworks import Batch


def count_replicas(trainer: Any) -> int:
    """How many neighbouring ranks work on the same batch."""
    if trainer.get_sp_size() > 1:
        raise RecipeError(
            "under DeepSpeed's sequence parallelism, batches wait in an adapter where no "
            "checkpoint counts them\nhelp: set `sp_size=1`; `cp_size=` splits long rows too"
        )
    layout = getattr(getattr(trainer.model, "config", None), "distributed_config", None)
    if (getattr(layout, "pp_size", None) or 1) > 1:
        raise RecipeError(
            "`Trainer` counts the stages of pipeline parallelism as data-parallel ranks"
            "\nhelp: set `pp_size=1`, and split the model with `tp_size=` or `fsdp_size=`"
        )
    return int(trainer.get_tp_size() * trainer.get_cp_size())


def check_batch(trainer: Any, batch: Batch) -> None:
    """Refuses a batch whose documents would not stay apart once it is split among devices."""
    if trainer.args.n_gpu > 1 and "cu_seq_lens_q" in batch:
        raise RecipeError(
            "`DataParallel` would split the documents' bounds in `cu_seq_lens_q` as if they were "
            "rows\nhelp: start one process for each GPU, with `torchrun`"
        )
    if trainer.get_cp_size() == 1:
        return
    # Accelerate replaces any mask by plain causal attention.
    keys = [key for key in ("position_ids", "cu_seq_lens_q", "seq_idx") if key in batch]
    mask = batch.get("attention_mask")
    if keys or isinstance(mask, dict) or getattr(mask, "ndim", 0) > 2:
        key = keys[0] if keys else "attention_mask"
        raise RecipeError(
            f"under context parallelism, documents attend to each other whatever `{key}` says"
            '\nhelp: pass `isolate=False`, with `packing="none"` for one document a row, or set '
            "`cp_size=1`"
        )


def check_context_parallel_evaluation(trainer: Any, loss_only: bool | None) -> None:
    """Refuses an evaluation that would see only one rank's part of each row."""
    if not (trainer.args.prediction_loss_only if loss_only is None else loss_only):
        raise RecipeError(
            "under context parallelism, each rank has the logits of only a part of each row"
            "\nhelp: evaluate without `compute_metrics`, and predict with `cp_size=1`"
        )
    if not trainer.model_accepts_loss_kwargs and not trainer.compute_loss_func:
        raise RecipeError(
            "under context parallelism, the ranks' losses add up only if they are divided by "
            "`num_items_in_batch`\nhelp: let the model's `forward` take it, or set `cp_size=1`"
        )
