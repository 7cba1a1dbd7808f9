"""Runs contenders in fresh processes, and reports on them."""
