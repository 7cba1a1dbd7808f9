"""Hugging Face's `Trainer`, with pipelines as its data sets."""

from ._trainer import Trainer, TrainerMixin

__all__ = ["Trainer", "TrainerMixin"]
