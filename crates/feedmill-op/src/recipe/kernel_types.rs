//! The kernels' own types, as arguments of ops.

use feedmill_core::text::Encoding;
use feedmill_formats::Framing;
use feedmill_image::pillow::Filter;
use feedmill_image::{Alpha, Method, Size};
use feedmill_text::pack::Packing;
use feedmill_text::pairs::{Objective, Segments};

use super::{FromArg, Literal, Positive, Quoted, join};
use crate::{choices, from_arg};

from_arg!(Size, Plain, "a side, or (height, width)", "int | Sequence[int]", |value| {
    let side = |value| Positive::from_arg(value).map(|side| side.0);
    match value.items() {
        Some([height, width]) => Some(Size::new(side(height)?, side(width)?)),
        _ => side(value).map(|side| Size::new(side, side)),
    }
});
from_arg!(
    Encoding,
    Plain,
    "the name of an encoding, such as \"cp1252\", \"shift_jis\" or \"utf-16le\"",
    "str",
    |value| { Encoding::named(value.as_str()?) }
);
choices!(Alpha {
    r#""drop""# => Alpha::Drop,
    r#""white""# => Alpha::OverWhite,
});
choices!(Method {
    r#""bilinear""# => Method::Bilinear,
    r#""nearest""# => Method::Nearest,
    r#""bicubic""# => Method::Bicubic,
    r#""area""# => Method::Area,
    r#""lanczos3""# => Method::Lanczos3,
    r#""lanczos5""# => Method::Lanczos5,
    r#""gaussian""# => Method::Gaussian,
    r#""mitchellcubic""# => Method::MitchellCubic,
});
choices!(Framing {
    r#""line""# => Framing::Line,
    r#""block""# => Framing::Block,
    r#""file""# => Framing::File,
});
choices!(Packing {
    r#""concat""# => Packing::Concat,
    r#""best_fit""# => Packing::BestFit,
    r#""none""# => Packing::None,
});
choices!(Objective {
    r#""next_sentence""# => Objective::NextSentence,
    r#""sentence_order""# => Objective::SentenceOrder,
});
choices!(Segments {
    r#""segments""# => Segments::Runs,
    r#""sentences""# => Segments::Single,
});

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
