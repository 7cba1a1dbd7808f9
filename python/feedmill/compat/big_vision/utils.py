"""Stands for upstream's `utils`. scripts/generate.py writes this."""

from .._preprocessing import maybe_repeat as maybe_repeat
from ._registry import InKeyOutKey as InKeyOutKey
