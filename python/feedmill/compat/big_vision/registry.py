"""Stands for upstream's `registry`. scripts/generate.py writes this."""

from .._preprocessing import parse_name as parse_name
from ._registry import Registry as Registry
from ._registry import temporary_ops as temporary_ops
