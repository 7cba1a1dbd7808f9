//! Ops that size an image for a number of patches and cut it into them, as for SigLIP 2's NaFlex.

use feedmill_core::{Array, DType, Element, Error, Record, Result, Value, with_items};
use feedmill_image::{Chain, ImageView, MAX_PIXELS, Method, Resampler, Size, patches};
use feedmill_op::{Action, ImageStage, Positive, builds, declare};

use crate::closures::{PLAIN, map_field};

declare! {
    /// The arguments of `resize_to_sequence` and `central_crop_to_sequence`.
    Sequence, keys "image" => "image" {
        /// The side of a patch.
        patch_size: Positive,
        /// The most patches afterwards.
        max_sequence_len: Positive,
        /// Rounds the sides up to whole patches, which bends the proportions a little.
        divisible_by_patch: bool = "True",
        /// How closely the scale is sought.
        eps: f64 = "1e-05",
    }
}

impl Sequence {
    fn size_for(&self, size: Size) -> Result<Size> {
        let (patch, most) = (self.patch_size.0, self.max_sequence_len.0);
        if self.eps <= 0.0 {
            return Err(Error::recipe("`eps` must be above 0"));
        }
        patches::size_for(size, patch, most, self.divisible_by_patch, self.eps).ok_or_else(|| {
            Error::data(format!("no scale above `eps` fits the {size} image in {most} patches"))
        })
    }
}

declare! {
    /// Resizes an image to as many patches as fit `max_sequence_len`, in about its proportions.
    ///
    /// The result is float32, bilinear with antialiasing, and at most 100 times as high and wide.
    ///
    /// Example: `read("photos") | decode | value_range(-1, 1) | resize_to_sequence(16, 256)`
    Sequence::RESIZE as "resize_to_sequence", |op| ToSequence { op, crops: false }
}

declare! {
    /// Cuts from the middle of an image the size that `resize_to_sequence` would give it.
    ///
    /// An image that is smaller than that is an error.
    ///
    /// Example: `read("photos") | decode | central_crop_to_sequence(8, 4)`
    Sequence::CROP as "central_crop_to_sequence", |op| ToSequence { op, crops: true }
}

struct ToSequence {
    op: Sequence,
    crops: bool,
}

builds!(ToSequence, |ToSequence { op, crops }, builder| {
    let (patch, limit) = (op.patch_size.0, builder.limits.pixels.min(MAX_PIXELS));
    if Size::new(patch, patch).area().saturating_mul(op.max_sequence_len.0) > limit {
        return Err(Error::recipe(format!("so many patches would hold more than {limit} pixels"))
            .hint("lower `max_sequence_len` or `patch_size`"));
    }
    let resampler = Resampler::TensorFlow { method: Method::Bilinear, antialias: true };
    Action::image(op.keys.clone(), ImageStage::Pixels, move |image| {
        if crops {
            image.crop(image.size().central_box(op.size_for(image.size())?)?);
            return Ok(());
        }
        if image.dtype() != DType::F32 {
            image.map_values(|value, _| value)?;
        }
        image.resize(op.size_for(image.size())?, resampler)
    })
});

/// An image's patches as rows of its own type, and how many lie down and across it.
fn cut(value: &Value, patch: Size, stride: Size) -> Result<(Array, Size)> {
    let [height, width, channels] = Chain::of(value)?.shape();
    let Value::Array(array) = value else { unreachable!("an image is an array") };
    let size = Size::new(height, width);
    let grid = patches::grid(size, patch, stride);
    if grid.area().max(1).saturating_mul(patch.area()) > MAX_PIXELS {
        return Err(Error::data(format!("the patches would have over {MAX_PIXELS} pixels")));
    }
    let data = with_items!(array.data(), items => {
        Element::wrap(patches::cut(ImageView::new(size, channels, items), patch, stride))
    });
    Ok((Array::new(&[grid.area(), patch.area() * channels], data), grid))
}

declare! {
    /// Cuts an image into patches, and gives a nested record of them and their places.
    ///
    /// `patches` has a row for each, of its pixels in order. `yidx` and `xidx` are its row and column
    /// among the patches, and `type` is 1, so that padding with 0 marks what is no patch; these are
    /// int32. Pixels beyond the last whole patch are left out.
    ///
    /// Example: `read("photos") | decode | resize(64) | patchify(16) | flatten`
    Patchify as "patchify", keyed "image" => "image" {
        /// Both sides of a patch, or (height, width).
        patch_size: Size,
    }
}

builds!(Patchify, |op, _| {
    map_field(op.keys, PLAIN, move |value, _| {
        let (patches, grid) = cut(value, op.patch_size, op.patch_size)?;
        let each = |number: &dyn Fn(usize) -> usize| {
            Value::from((0..grid.area()).map(|at| number(at) as i32).collect::<Vec<_>>())
        };
        let fields = [
            ("patches", patches.into()),
            ("yidx", each(&|at| at / grid.width)),
            ("xidx", each(&|at| at % grid.width)),
            ("type", each(&|_| 1)),
        ];
        Ok(Record::from_iter(fields).into())
    })
});

declare! {
    /// Cuts an image into patches, and gives an array with a row for each.
    ///
    /// That holds for patches that overlap too, where Scenic fails or runs the rows together.
    ///
    /// Example: `read("photos") | decode | resize(64) | scenic.patchify((16, 16), (16, 16))`
    ScenicPatchify as "scenic.patchify", keyed "image" => "image" {
        /// Both sides of a patch, or (height, width).
        patch_size: Size,
        /// How far apart patches start, or that down and across.
        stride: Size,
    }
}

builds!(ScenicPatchify, |op, _| {
    map_field(op.keys, PLAIN, move |value, _| Ok(cut(value, op.patch_size, op.stride)?.0.into()))
});

declare! {
    /// Cuts an image into square patches, as an array of patches x height x width x channels.
    ///
    /// That holds for patches that overlap too, where Scenic fails.
    ///
    /// Example: `read("photos") | decode | resize(64) | scenic.extract_patches(16, 16)`
    ExtractPatches as "scenic.extract_patches", keyed "image" => "image" {
        /// The side of a patch.
        patch_size: Positive,
        /// How far apart patches start.
        stride: Positive,
    }
}

builds!(ExtractPatches, |op, _| {
    let (Positive(side), Positive(stride)) = (op.patch_size, op.stride);
    map_field(op.keys, PLAIN, move |value, _| {
        let (rows, grid) = cut(value, Size::new(side, side), Size::new(stride, stride))?;
        let shape = [grid.area(), side, side, rows.shape()[1] / (side * side)];
        Ok(Array::new(&shape, rows.into_data()).into())
    })
});
