"""Stands for upstream's `builder`. scripts/generate.py writes this."""

from ._registry import get_preprocess_fn as get_preprocess_fn
