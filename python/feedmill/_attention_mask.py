"""A 4-D attention mask that suits a torch model of any precision."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_KEEP_THE_MASK = {
    Tensor.__getitem__,
    Tensor.clone,
    Tensor.contiguous,
    Tensor.cpu,
    Tensor.cuda,
    Tensor.detach,
    Tensor.expand,
    Tensor.pin_memory,
    Tensor.to,
}
_APPLY_THE_MASK = {
    torch.add,
    Tensor.add,
    torch.nn.functional.scaled_dot_product_attention,
}


class AttentionMask(Tensor):
    """An additive mask that takes the type of the attention scores to which it is applied.

    Transformers passes a 4-D mask on as it is. In a half-precision model, a float32 one would widen
    eager attention's scores, and CUDA's SDPA would refuse it. The loader cannot know the model.
    """

    @classmethod
    def __torch_function__(
        cls,
        func: Callable[..., Any],
        types: Any,
        args: Any = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        with torch._C.DisableTorchFunctionSubclass():
            if func in _APPLY_THE_MASK:
                args, kwargs = _in_the_scores_type(args, kwargs)
            result = func(*args, **kwargs)
            if func in _KEEP_THE_MASK and isinstance(args[0], cls):
                return result.as_subclass(cls)
            return result


def _in_the_scores_type(args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The arguments, with each mask cast to the type of the first other tensor of floats."""
    for other in (*args, *kwargs.values()):
        if (
            type(other) is not AttentionMask
            and torch.is_tensor(other)
            and other.is_floating_point()
        ):
            break
    else:
        return args, kwargs

    def cast(value: Any) -> Any:
        return value.to(other.dtype) if type(value) is AttentionMask else value

    return [cast(value) for value in args], {name: cast(value) for name, value in kwargs.items()}
