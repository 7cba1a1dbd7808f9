"""tf.data: `decode_and_crop_jpeg`, with no cast back to uint8 and no copy on the way to NumPy."""

from collections.abc import Iterator

import tensorflow as tf

from benches.harness.job import Job
from benches.workloads.images import AREA, BATCH_SIZE, RATIO, SIDE, shuffled_files
from benches.workloads.text import SEED, Batch


def prepare(job: Job) -> Iterator[Batch]:
    tf.config.threading.set_inter_op_parallelism_threads(1)
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.random.set_seed(SEED)
    paths, labels = map(list, zip(*shuffled_files(job.files[0]), strict=True))
    pixels = _train if job.task == "train" else _eval

    def example(path: tf.Tensor, label: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"image": pixels(tf.io.read_file(path)) * (2 / 255) - 1, "label": label}

    dataset = tf.data.Dataset.from_tensor_slices((paths, labels))
    # With a number of calls, the map writes straight into its batch.
    dataset = dataset.map(example, num_parallel_calls=1).batch(BATCH_SIZE)
    batches: Iterator[Batch] = dataset.as_numpy_iterator()
    return batches


def _eval(file: tf.Tensor) -> tf.Tensor:
    return tf.image.resize(tf.io.decode_jpeg(file, channels=3), (SIDE, SIDE))


def _train(file: tf.Tensor) -> tf.Tensor:
    corner, size, _ = tf.image.sample_distorted_bounding_box(
        tf.io.extract_jpeg_shape(file),
        tf.zeros([0, 0, 4]),
        area_range=AREA,
        aspect_ratio_range=RATIO,
        min_object_covered=0,
        use_image_if_no_bounding_boxes=True,
    )
    crop = tf.io.decode_and_crop_jpeg(file, tf.concat([corner[:2], size[:2]], 0), channels=3)
    return tf.image.random_flip_left_right(tf.image.resize(crop, (SIDE, SIDE)))
