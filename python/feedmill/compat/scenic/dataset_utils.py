"""Stands for upstream's `dataset_utils`. scripts/generate.py writes this."""

from ._batches import Dataset as Dataset
from ._batches import maybe_pad_batch as maybe_pad_batch
from ._batches import mixup as mixup
from ._batches import shard as shard
from ._batches import tf_to_numpy as tf_to_numpy
from ._batches import unshard as unshard
from ._data import distribute as distribute
from ._data import get_dataset_tfds as get_dataset_tfds
from ._data import get_num_examples as get_num_examples
from ._data import make_pipeline as make_pipeline
