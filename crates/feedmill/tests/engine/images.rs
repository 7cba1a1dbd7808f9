//! Joined image steps give what the same steps give one by one.

use feedmill::{Array, Data, Loader, OnError, Options, Pipeline, Record, Value};
use feedmill_engine::meter::Fusion;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

const DECODES: &[&str] = &[
    "decode",
    "decode(precise=True)",
    "decode(1)",
    "decode(4)",
    "decode(0)",
    "decode_jpeg_and_inception_crop",
    "decode_jpeg_and_inception_crop(40)",
];

const STEPS: &[&str] = &[
    "flip_lr",
    "flip_lr",
    "inception_crop",
    "inception_crop(30, 20, antialias=True)",
    "central_crop",
    "central_crop((21, 17))",
    "random_crop(24)",
    "resize((33, 50))",
    "resize(28, 'bicubic')",
    "resize(26, 'nearest')",
    "resize(31, 'lanczos3', True)",
    "resize_small(32)",
    "resize_long(45, 'bilinear')",
    "value_range(0, 255)",
    "vgg_value_range(0, (1, 1.5, 2))",
    "copy('image', 'n')",
];

/// What stands between the last crop and `batch`.
const ENDINGS: &[&str] = &[
    "",
    "channels_first",
    "value_range",
    "flip_lr | value_range | channels_first | keep('image')",
    "clip_value_range | value_range(0, 1, -2, 2) | onehot(9, 'id') | drop('n')",
    "value_range | cast('float64')",
    "value_range(outkey='scaled') | take(5)",
    "value_range | rename(pixels='image')",
    "copy('image', 'other') | value_range | rename(image='other')",
    "copy('image', 'other') | value_range | find_field(['other'], 'image')",
    "value_range | squeeze_last_dim",
];

/// Four photos, and one that is cut short.
fn records() -> Vec<Record> {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/photos");
    let names = ["red-disc.jpg", "green-square.jpg", "blue-triangle.jpg", "orange-disc.jpg"];
    let files = names.map(|name| std::fs::read(folder.join(name)).unwrap());
    let mut images = Vec::from(files.clone().map(Value::Bytes));
    images.insert(3, Value::Bytes(files[0][..files[0].len() * 3 / 4].into()));
    let record = |(id, image): (i64, Value)| {
        let mut record = Record::of("image".into(), image);
        record.set("id", id);
        record
    };
    (0..).zip(images).map(record).collect()
}

/// The batches, and the error that ends them if one does.
fn run(records: Vec<Record>, steps: &str, options: Options) -> (Vec<Record>, Option<String>) {
    let pipeline = Pipeline::from_records(records).then(&Pipeline::parse(steps).unwrap());
    let mut batches = Vec::new();
    for batch in Loader::new(&pipeline, options).unwrap() {
        match batch {
            Ok(batch) => batches.push(batch),
            Err(error) => return (batches, Some(error.to_string())),
        }
    }
    (batches, None)
}

proptest! {
    #![proptest_config(crate::config())]

    #[test]
    fn joining_image_steps_changes_nothing(
        decode in select(DECODES),
        steps in vec(select(STEPS), 0..5),
        last in select(&["resize(12)", "random_crop(12)", "inception_crop((9, 14))"][..]),
        ending in select(ENDINGS),
        batch in select(&["batch(3)", "batch(3, remainder='pad')", ""][..]),
        errors in select(&[OnError::Skip, OnError::Skip, OnError::Raise][..]),
        seed: u64,
    ) {
        let (steps, batch) = (steps.join(" | "), format!("drop('n') | {batch}"));
        let steps = format!("{decode} | {steps} | {last} | {ending} | {batch}");
        let options = |fuse, threads| Options { fuse, threads, seed, errors, ..Options::default() };
        let plain = run(records(), &steps, options(false, Some(1)));
        let fused = options(true, Some(3));
        prop_assert!(run(records(), &steps, fused.clone()) == plain, "{steps}");
        prop_assert!(plain.0.is_empty() || fused.fusions.has(Fusion::JoinedImages), "{steps}");
    }
}

#[test]
fn stacks_of_images_and_other_types_go_through_joined_steps() {
    let values = (0..2 * 6 * 8 * 3).map(|n| n * 7 % 251);
    for image in [
        Array::new(&[2, 6, 8, 3], Data::U8(values.clone().map(|n| n as u8).collect())),
        Array::new(&[12, 8, 3], Data::I32(values.collect())),
    ] {
        let records = || vec![Record::of("image".into(), image.clone()); 4];
        let steps = "inception_crop(5) | flip_lr | value_range | channels_first | batch(4)";
        let [fused, plain] =
            [true, false].map(|fuse| run(records(), steps, Options { fuse, ..Options::default() }));
        assert_eq!((plain.0.len(), &plain.1), (1, &None));
        assert_eq!(fused, plain);
    }
}

#[test]
fn good_photos_are_joined_and_scaled_straight_into_their_batch() {
    let steps = "decode | inception_crop(12) | flip_lr | value_range | channels_first | batch(3)";
    let options = Options::default();
    assert_eq!(run(records()[..3].into(), steps, options.clone()).0.len(), 1);
    let ran = [Fusion::JoinedImages, Fusion::ImageIntoBatch, Fusion::Retreat];
    assert_eq!(ran.map(|fusion| options.fusions.has(fusion)), [true, true, false]);
}
