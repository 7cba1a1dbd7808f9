//! Scenic's ops that flip, turn and pad an image, and pick its channels.

use feedmill_core::{Array, Data, Error, Name, Result, Value};
use feedmill_image::{Chain, Size, moves};
use feedmill_op::{Action, ImageStage, Literal, Verdict, builds, choices, declare, from_arg};

use crate::captions::field;
use crate::closures::{PLAIN, Usage};

declare! {
    /// Swaps an image's top and bottom, half of the time.
    ///
    /// Example: `read("photos") | decode | flip_ud`
    FlipUd as "flip_ud", keyed "image" => "image", alike {}
}

builds!(FlipUd, |op, _| {
    Action::random_image(op.keys, ImageStage::Pixels, |image, rng| {
        if rng.chance(0.5) { moves::flip(image) } else { Ok(()) }
    })
});

declare! {
    /// Turns an image anticlockwise by a random angle.
    ///
    /// It keeps its size. Each pixel is the nearest one, and the corners are filled with 0.
    ///
    /// Example: `read("photos") | decode | random_rotate(-15, 15)`
    RandomRotate as "random_rotate", keyed "image" => "image", alike {
        /// The least angle, in degrees.
        min_angle: f64 = "0",
        /// The greatest angle.
        max_angle: f64 = "360",
    }
}

builds!(RandomRotate, |op, _| {
    let (least, span) = (op.min_angle, op.max_angle - op.min_angle);
    if !(0.0..f64::INFINITY).contains(&span) {
        return Err(Error::recipe("the angles must be finite, with `min_angle` the lower"));
    }
    Action::random_image(op.keys, ImageStage::Pixels, move |image, rng| {
        moves::rotate(image, (least + rng.unit() * span).to_radians() as f32)
    })
});

declare! {
    /// Turns an image by 0, 90, 180 or 270 degrees, each as likely.
    ///
    /// Example: `read("photos") | decode | random_rotate90`
    RandomRotate90 as "random_rotate90", keyed "image" => "image", alike {}
}

builds!(RandomRotate90, |op, _| {
    Action::random_image(op.keys, ImageStage::Pixels, |image, rng| moves::turn(image, rng.below(4)))
});

#[derive(Clone, Copy, PartialEq)]
enum TurnLabels {
    Rotation,
    Supervised,
}

choices!(TurnLabels { "rotation" => TurnLabels::Rotation, "supervised" => TurnLabels::Supervised });

declare! {
    /// Stacks the square `image` in its four turns, anticlockwise, and numbers them in `rot_label`.
    ///
    /// Example: `read("photos") | decode | resize(64) | scenic.rotate("rotation")`
    FourTurns as "scenic.rotate" {
        /// "rotation" also writes those numbers to `label`. "supervised" repeats `label` four times.
        create_labels: Option<TurnLabels> = "None",
    }
}

fn four_turns(value: &Value) -> Result<Array> {
    let turned = |quarters| {
        let mut image = Chain::of(value)?;
        let size = image.size();
        if size.height != size.width {
            return Err(Error::data(format!("the turns of a {size} image make no array"))
                .hint("make it square first"));
        }
        moves::turn(&mut image, quarters)?;
        image.finish().map(Value::Array)
    };
    Value::List((0..4).map(turned).collect::<Result<_>>()?).into_array()
}

builds!(FourTurns, |op, _| {
    let repeats = op.create_labels == Some(TurnLabels::Supervised);
    let reads = ["image"].into_iter().chain(repeats.then_some("label"));
    let usage = Usage::new(reads, PLAIN).replacing([Name::from("rot_label")]);
    usage.on_records(move |record, _| {
        let turns = field(record, "image", four_turns)?;
        let numbers = Array::new(&[4], Data::I32(vec![0, 1, 2, 3]));
        record.set("image", turns);
        if op.create_labels == Some(TurnLabels::Rotation) {
            record.set("label", numbers.clone());
        } else if let Some(label) = record.get_mut("label").filter(|_| repeats) {
            *label = Value::List(vec![label.clone(); 4]);
            label.as_list();
        }
        record.set("rot_label", numbers);
        Ok(Verdict::Keep)
    })
});

/// The rows above and below an image, and the columns beside it.
struct Margin(Size);

from_arg!(Margin, "a number of pixels, or (rows, columns)", "int | Sequence[int]", |value| {
    let side = |value: &Literal| u64::from_arg(value).filter(|&n| n < 1 << 31).map(|n| n as usize);
    match value.items() {
        Some([rows, columns]) => Some(Margin(Size::new(side(rows)?, side(columns)?))),
        _ => side(value).map(|side| Margin(Size::new(side, side))),
    }
});

declare! {
    /// Surrounds an image with zeros.
    ///
    /// Example: `read("photos") | decode | resize(32) | scenic.pad(4) | random_crop(32)`
    Pad as "scenic.pad", keyed "image" => "image", alike {
        /// The pixels on each side, or (above and below, left and right).
        pad_size: Margin,
    }
}

builds!(Pad, |op, _| {
    Action::image(op.keys, ImageStage::Pixels, move |image| moves::pad(image, op.pad_size.0))
});

struct ChannelList(Vec<usize>);

from_arg!(ChannelList, "a list of up to 1,024 channels, from 0", "Sequence[int]", |value| {
    let channels = value.items().filter(|channels| (1..=1024).contains(&channels.len()))?;
    let channel = |value: &Literal| u64::from_arg(value).map(|channel| channel as usize);
    channels.iter().map(channel).collect::<Option<_>>().map(ChannelList)
});

declare! {
    /// Keeps some of an image's channels, in the order given.
    ///
    /// Example: `read("photos") | decode | select_channels([2, 1, 0])`
    SelectChannels as "select_channels", keyed "image" => "image" {
        /// Their numbers. One may come more than once.
        channels: ChannelList,
    }
}

builds!(SelectChannels, |op, _| {
    let SelectChannels { channels: ChannelList(channels), keys } = op;
    Action::image(keys, ImageStage::Pixels, move |image| moves::select_channels(image, &channels))
});
