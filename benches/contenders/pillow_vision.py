"""The vision recipes on Pillow's images, by timm, by torchvision and by Pillow alone.

They run in the loop's own process, which spares them a `DataLoader`'s copies between processes.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from PIL import Image
from timm.data import Mixup, create_transform
from torchvision.transforms import InterpolationMode, v2

from benches.harness.job import Job
from benches.workloads.images import shuffled_files
from benches.workloads.recipes import BATCH_SIZE, MEAN, POLICY, SMALLER_SIDE, STD
from benches.workloads.text import Batch

Collate = Callable[[tuple[str, ...], tuple[int, ...]], Batch]


def prepare(job: Job) -> Iterator[Batch]:
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    collate = {"deit": _deit, "dino": _dino, "large": lambda: _large}[job.task]()
    files = shuffled_files(job.files[0])
    starts = range(0, len(files), BATCH_SIZE)
    return (collate(*zip(*files[start : start + BATCH_SIZE], strict=True)) for start in starts)


def _rgb(path: str) -> Image.Image:
    image = Image.open(path)
    return image if image.mode == "RGB" else image.convert("RGB")


def _deit() -> Collate:
    transform = create_transform(
        224, True, auto_augment=POLICY, interpolation="bicubic", re_prob=0.25, re_mode="pixel"
    )
    mix = Mixup(0.8, 1.0)

    def collate(paths: tuple[str, ...], labels: tuple[int, ...]) -> Batch:
        images = torch.stack([transform(_rgb(path)) for path in paths])
        images, targets = mix(images, torch.tensor(labels))
        return {"image": images.numpy(), "label": targets.numpy()}

    return collate


def _dino() -> Collate:
    def crop(side: int, scale: tuple[float, float], blur: float, *more: Any) -> Any:
        return v2.Compose(
            [
                v2.RandomResizedCrop(side, scale, interpolation=InterpolationMode.BICUBIC),
                v2.RandomHorizontalFlip(),
                v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
                v2.RandomGrayscale(0.2),
                v2.PILToTensor(),
                v2.RandomApply([v2.GaussianBlur(9)], blur),
                *more,
            ]
        )

    large = [crop(224, (0.32, 1), 0), crop(224, (0.32, 1), 0.9, v2.RandomSolarize(128, 0.2))]
    crops = {"global": large, "local": [crop(96, (0.05, 0.32), 0.5)] * 8}
    mean, std = (255 * torch.tensor(each)[:, None, None] for each in (MEAN, STD))

    def collate(paths: tuple[str, ...], _: tuple[int, ...]) -> Batch:
        images, batch = [_rgb(path) for path in paths], {}
        for kind, each in crops.items():
            levels = torch.stack([make(image) for make in each for image in images])
            batch[f"collated_{kind}_crops"] = levels.float().sub_(mean).div_(std).numpy()
        return batch

    return collate


def _large(paths: tuple[str, ...], labels: tuple[int, ...]) -> Batch:
    def load(path: str) -> np.ndarray:
        image = Image.open(path)
        image.draft("RGB", (SMALLER_SIDE, SMALLER_SIDE))
        width, height = (side * SMALLER_SIDE // min(image.size) for side in image.size)
        left, top = (width - 224) // 2, (height - 224) // 2
        resized = image.resize((width, height), Image.Resampling.BILINEAR)
        return np.asarray(resized)[top : top + 224, left : left + 224]

    return {"image": np.stack([load(path) for path in paths]), "label": np.array(labels)}
