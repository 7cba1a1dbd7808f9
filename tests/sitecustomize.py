"""Python imports this as torchrun's ranks and Ray's workers start, since it is on their path."""

import gc

# By default the collector searches all of a framework's objects over and over during its import.
gc.set_threshold(50_000)
