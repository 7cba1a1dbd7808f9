"""Image decoders alone, from a file's bytes to its pixels. `job.task` names one by its package."""

from collections.abc import Callable

import numpy as np

from benches.harness.job import Job
from benches.workloads.text import Array

Decode = Callable[[bytes], Array]


def prepare(job: Job) -> Decode:
    """A decoder to RGB or RGBA, with the fast DCT if the task ends in "fast"."""
    name, dct = job.task.split()
    return _LOADERS[name](dct == "fast")


def _feedmill(fast: bool) -> Decode:
    import feedmill as fm

    decode = fm.preprocess(f"decode(precise={not fast})")
    return lambda file: decode({"image": file})["image"]


def _simplejpeg(fast: bool) -> Decode:
    import simplejpeg

    return lambda file: simplejpeg.decode_jpeg(file, fastdct=fast)


def _opencv(_: bool) -> Decode:
    import cv2

    cv2.setNumThreads(1)
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
    return lambda file: cv2.imdecode(np.frombuffer(file, np.uint8), flags)


_LOADERS = {"feedmill": _feedmill, "simplejpeg": _simplejpeg, "opencv-python-headless": _opencv}
