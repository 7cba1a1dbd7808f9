//! Ops whose box, or whose draw, is a field of the record, so that several steps can share it.

use feedmill_core::{Array, Data, Error, Name, Record, Result, Value};
use feedmill_image::{Chain, InceptionBox, RandomSource, Rect, Size, tints};
use feedmill_op::{Action, Keys, builds, declare};

use super::types::Ratios;
use crate::captions::field;
use crate::closures::{PLAIN, random_if, set_field};

/// An op that edits an image by the `N` numbers that the field `other` holds.
fn steered<const N: usize>(
    keys: Keys,
    other: Name,
    edit: fn(&mut Chain, [f32; N]) -> Result<()>,
) -> Result<Action> {
    let reads = vec![keys.input.clone(), other.clone()];
    set_field(reads, keys.output.clone(), PLAIN, move |record, _| {
        let numbers = field(record, &other, numbers)?;
        field(record, &keys.input, |value| {
            let mut image = Chain::of(value)?;
            edit(&mut image, numbers)?;
            Ok(image.finish()?.into())
        })
    })
}

fn numbers<const N: usize>(value: &Value) -> Result<[f32; N]> {
    let listed = match value {
        Value::Record(tuple) if tuple.is_tuple() => {
            Value::List(tuple.iter().map(|(_, item)| item.clone()).collect())
        }
        other => other.clone(),
    };
    let numbers = listed.into_array()?.into_vec::<f32>()?;
    let count = numbers.len();
    numbers.try_into().map_err(|_| Error::data(format!("it holds {count} numbers, not {N}")))
}

declare! {
    /// Draws a float32 from 0 up to 1.
    ///
    /// Example: `read("photos") | decode | randu("fliplr") | det_fliplr`
    RandU as "randu" {
        /// The field to write.
        key: Name,
    }
}

builds!(RandU, |op, _| {
    set_field(Vec::new(), op.key, random_if(true), |_, cx| {
        Ok(Array::new(&[], Data::F32(vec![cx.rng().uniform()])).into())
    })
});

declare! {
    /// Mirrors an image left to right if another field's number is above 0.5.
    ///
    /// Example: `read("photos") | decode | randu("fliplr") | det_fliplr`
    DetFlipLr as "det_fliplr", keyed "image" => "image" {
        /// The field that holds the number.
        randkey: Name = "\"fliplr\"",
    }
}

builds!(DetFlipLr, |op, _| {
    steered::<1>(op.keys, op.randkey, |image, [draw]| {
        if draw > 0.5 {
            image.mirror();
        }
        Ok(())
    })
});

declare! {
    /// Draws a box as `inception_crop` does, and writes it for `crop_box`.
    ///
    /// The box is `((top, left), (height, width))`, as shares of the image.
    ///
    /// Example: `read("photos") | decode | inception_box | crop_box`
    DrawnBox as "inception_box" {
        /// The box's least and greatest share of the image's area, up to 1.
        area: Ratios = "(0.05, 1.0)",
        /// The least and the greatest ratio of its width to its height.
        aspect: Ratios = "(0.75, 1.33)",
        /// Must be 0: boxes that cover an object are left out.
        min_obj_cover: f64 = "0.0",
        /// The field to write.
        outkey: Name = "\"box\"",
        /// The field that holds the image.
        inkey: Name = "\"image\"",
    }
}

builds!(DrawnBox, |op, _| {
    let [area, ratio] = [op.area, op.aspect].map(|ends| ends.0.map(|end| end.0));
    if op.min_obj_cover != 0.0 {
        return Err(Error::recipe("a `min_obj_cover` above 0 is left out of Feedmill"));
    } else if area[1] > 1.0 {
        return Err(Error::recipe("`area` is in fractions here, as in `(0.05, 1.0)`"));
    } else if area[0] > area[1] || ratio[0] > ratio[1] {
        return Err(Error::recipe("`area` and `aspect` each give the least first"));
    }
    let (boxes, inkey) = (InceptionBox { area, ratio }, op.inkey);
    set_field(vec![inkey.clone()], op.outkey, random_if(true), move |record, cx| {
        let size = field(record, &inkey, Chain::of)?.size();
        let rect = boxes.draw(size, &mut cx.rng());
        let shares =
            |y: usize, x: usize| [y as f32 / size.height as f32, x as f32 / size.width as f32];
        let [top, left] = shares(rect.top, rect.left);
        let [bottom, right] = shares(rect.rows().end, rect.columns().end);
        let halves = [vec![top, left], vec![bottom - top, right - left]];
        Ok(Record::tuple(halves.map(Value::from)).into())
    })
});

declare! {
    /// Cuts out the box that another field holds, in the form that `inception_box` writes.
    ///
    /// The box is in shares, so it suits images of several sizes. Its pixels are rounded down.
    ///
    /// Example: `read("photos") | decode | inception_box | crop_box`
    CropBox as "crop_box", keyed "image" => "image" {
        /// The field that holds the box.
        boxkey: Name = "\"box\"",
    }
}

builds!(CropBox, |op, _| {
    steered::<4>(op.keys, op.boxkey, |image, shares| {
        let size = image.size();
        let [top, height] = [0, 2].map(|at| (shares[at] * size.height as f32) as usize);
        let [left, width] = [1, 3].map(|at| (shares[at] * size.width as f32) as usize);
        // In float32, the share of a side of one pixel may come to just under one.
        let [height, width] =
            [(height, 2), (width, 3)].map(|(it, at)| it.max((shares[at] > 0.0).into()));
        let rect = Rect::new(top, left, Size::new(height, width));
        if !shares.iter().all(|&share| share >= 0.0) || !rect.fits(size) {
            return Err(Error::data(format!("the box {shares:?} is no part of the {size} image"))
                .hint("give top, left, height and width, each from 0 to 1"));
        }
        image.crop(rect);
        Ok(())
    })
});

declare! {
    /// Draws the outline of a box in red, one pixel wide. The image becomes float32, from 0 to 255.
    ///
    /// Example: `read("photos") | decode | setdefault("bbox", [0.1, 0.2, 0.5, 0.9]) | draw_bbox`
    DrawBbox as "draw_bbox" {
        /// The field that holds the image.
        image_key: Name = "\"image\"",
        /// The field that holds top, left, bottom and right, each from 0 to 1.
        bbox_key: Name = "\"bbox\"",
    }
}

builds!(DrawBbox, |op, _| {
    let keys = Keys { input: op.image_key.clone(), output: op.image_key };
    steered::<4>(keys, op.bbox_key, |image, corners| {
        tints::outline(image, corners, [255.0, 0.0, 0.0])
    })
});
