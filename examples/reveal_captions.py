"""REVEAL's caption data set, from a TFDS folder to sharded batches, without TensorFlow.

    python examples/reveal_captions.py ~/tensorflow_datasets coco_captions

The data set needs an `image` and COCO's `captions`. T5's tokenizer downloads on the first run,
unless the folder that FEEDMILL_ASSETS names has a `t5.model`.
"""

import argparse
import functools
import itertools
import math
from typing import Any

from feedmill.compat import big_vision, scenic

PP = (
    "decode|resize(resize_size=224)|value_range(-1,1)|coco_captions"
    f'|t5_tokenize(max_num_tokens=96, prompt="{scenic.CAPTION_PREFIX}")|keep("image", "tokens")'
)


def get_dataset(
    name: str, data_dir: str, batch_size: int, devices: int, splits: list[str]
) -> scenic.Dataset:
    """The iterators that Scenic's trainers take."""
    get_data = functools.partial(
        scenic.get_data,
        name,
        batch_size=batch_size,
        data_dir=data_dir,
        filter_fn=functools.partial(scenic.filter_text_length, filter_len=16),
        preprocess_fn=scenic.get_preprocess_fn(PP),
    )

    def finish(batch: dict[str, Any], train: bool) -> Any:
        batch = scenic.map_generation_split(batch, span_len=5, output_max_len=32, add_retr=True)
        batch = scenic.sample_retr_image(batch)
        batch = scenic.maybe_pad_batch(batch, train, batch_size, inputs_key="encoder_input_image")
        return scenic.shard(batch, devices)

    train = get_data(splits[0], shuffle_buffer_size=10_000, cache=None, ignore_errors=True)
    valid = get_data(splits[1], cache=None, repeat_after_batching=True, drop_remainder=False)
    counts = [scenic.get_num_examples(name, split, data_dir) for split in splits]
    return scenic.Dataset(
        train_iter=(finish(batch, train=True) for batch in train),
        valid_iter=(finish(batch, train=False) for batch in valid),
        meta_data={"num_train_examples": counts[0], "num_eval_examples": counts[1]},
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data_dir", help="TFDS's folder")
    parser.add_argument("dataset", help="a name in it, such as coco_captions")
    parser.add_argument("--splits", nargs=2, default=["train", "val"], metavar=("TRAIN", "VALID"))
    parser.add_argument("--batch-size", type=int, default=4)
    parser.add_argument("--devices", type=int, default=2)
    args = parser.parse_args()
    dataset = get_dataset(args.dataset, args.data_dir, args.batch_size, args.devices, args.splits)
    print(dataset.meta_data)

    batch = next(dataset.train_iter)
    for name, array in batch.items():
        print(f"{name}: {array.dtype}{list(array.shape)}")
    t5 = big_vision.SentencepieceTokenizer("t5")
    for name in ("encoder_input_tokens", "decoder_target_tokens"):
        words = [id for id in batch[name][0, 0] if id < scenic.SEP_ID]
        print(f"{name} of the first row: {t5.to_str(words)}")

    steps = math.ceil(dataset.meta_data["num_eval_examples"] / args.batch_size)
    rows = sum(batch["batch_mask"].sum() for batch in itertools.islice(dataset.valid_iter, steps))
    print(f"one pass of validation: {rows:.0f} real rows")


if __name__ == "__main__":
    main()
