//! `limits`, which adjusts what a whole pipeline refuses as too large or too deep.

use feedmill_op::{Action, Positive, builds, declare, from_arg};

/// A number of bytes.
struct Bytes(u64);

/// A depth of JSON that every thread has the stack for.
struct Depth(usize);

/// A depth of a recipe that every thread has the stack for. Each level may be a pipeline.
struct RecipeDepth(usize);

from_arg!(Bytes, "a whole number from 1 to 2^40", "int", |value| {
    u64::from_arg(value).filter(|n| (1..=1 << 40).contains(n)).map(Bytes)
});
from_arg!(Depth, "a whole number from 2 to 512", "int", |value| {
    Positive::from_arg(value).map(|n| Depth(n.0)).filter(|n| (2..=512).contains(&n.0))
});
from_arg!(RecipeDepth, "a whole number from 1 to 128", "int", |value| {
    Positive::from_arg(value).map(|n| RecipeDepth(n.0)).filter(|n| n.0 <= 128)
});

declare! {
    /// Adjusts the limits on the input, past which a record is a bad one.
    ///
    /// It holds for the whole pipeline, wherever it stands, and for the pipelines in its `mix`. A
    /// saved state does not depend on it.
    ///
    /// Example: `limits(record_bytes=1_000_000_000, pixels=400_000_000)`
    Limits as "limits" {
        /// The size of one record or image file; 256 MiB unless it is set.
        record_bytes: Option<Bytes> = "None",
        /// The size of what is decompressed in one piece, such as an OCR document; 1 GiB.
        decompressed_bytes: Option<Bytes> = "None",
        /// How deep JSON may nest; 128.
        depth: Option<Depth> = "None",
        /// The pixels of an encoded image; 178,956,970, where Pillow stops too.
        pixels: Option<Positive> = "None",
        /// How deep the brackets after this step may nest in the recipe; 32.
        recipe_depth: Option<RecipeDepth> = "None",
    }
}

builds!(Limits, |op, builder| {
    let old = builder.limits;
    builder.limits = feedmill_core::Limits {
        record_bytes: op.record_bytes.map_or(old.record_bytes, |n| n.0),
        decompressed_bytes: op.decompressed_bytes.map_or(old.decompressed_bytes, |n| n.0),
        depth: op.depth.map_or(old.depth, |n| n.0),
        pixels: op.pixels.map_or(old.pixels, |n| n.0),
        recipe_depth: op.recipe_depth.map_or(old.recipe_depth, |n| n.0),
    };
    Ok(Action::Preset(Default::default()))
});
