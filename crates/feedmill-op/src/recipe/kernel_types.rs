//! The kernels' own types, as arguments of ops.

use feedmill_core::text::Encoding;
use feedmill_formats::Framing;
use feedmill_image::pillow::Filter;
use feedmill_image::transforms::{Bounds, Filling};
use feedmill_image::{Alpha, Method, Size};
use feedmill_text::pack::Packing;
use feedmill_text::pairs::{Objective, Segments};

use super::{FromArg, Literal, Positive, Quoted, join};
use crate::{choices, from_arg};

from_arg!(Size, "a side, or (height, width)", "int | Sequence[int]", |value| {
    let side = |value| Positive::from_arg(value).map(|side| side.0);
    match value.items() {
        Some([height, width]) => Some(Size::new(side(height)?, side(width)?)),
        _ => side(value).map(|side| Size::new(side, side)),
    }
});
from_arg!(
    Encoding,
    "the name of an encoding, such as \"cp1252\", \"shift_jis\" or \"utf-16le\"",
    "str",
    |value| { Encoding::named(value.as_str()?) }
);
from_arg!(Bounds, "two numbers, the lesser first", "Sequence[float]", |value| {
    let [least, most] = value.items()? else { return None };
    let (least, most) = (f64::from_arg(least)?, f64::from_arg(most)?);
    (least <= most && (most - least).is_finite()).then_some(Bounds(least, most))
});
choices!(Filling { "const" => Filling::Zeros, "rand" => Filling::Colour, "pixel" => Filling::Noise });
choices!(Alpha { "drop" => Alpha::Drop, "white" => Alpha::OverWhite });
choices!(Method {
    "bilinear" => Method::Bilinear,
    "nearest" => Method::Nearest,
    "bicubic" => Method::Bicubic,
    "area" => Method::Area,
    "lanczos3" => Method::Lanczos3,
    "lanczos5" => Method::Lanczos5,
    "gaussian" => Method::Gaussian,
    "mitchellcubic" => Method::MitchellCubic,
});
choices!(Framing { "line" => Framing::Line, "block" => Framing::Block, "file" => Framing::File });
choices!(Packing {
    "concat" => Packing::Concat,
    "best_fit" => Packing::BestFit,
    "none" => Packing::None,
});
choices!(Objective {
    "next_sentence" => Objective::NextSentence,
    "sentence_order" => Objective::SentenceOrder,
});
choices!(Segments { "segments" => Segments::Runs, "sentences" => Segments::Single });

impl FromArg for Filter {
    fn from_arg(value: &Literal) -> Option<Filter> {
        Filter::ALL.iter().find(|(_, name)| value.as_str() == Some(name)).map(|found| found.0)
    }

    fn expected() -> String {
        format!("one of {}", join(Filter::ALL.map(|(_, name)| Quoted(name))))
    }

    fn python_type() -> String {
        format!("Literal[{}]", join(Filter::ALL.map(|(_, name)| Quoted(name))))
    }
}
