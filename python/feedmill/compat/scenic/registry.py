"""Stands for upstream's `registry`. scripts/generate.py writes this."""

from .._preprocessing import parse_name as parse_name
from ._ops import Registry as Registry
