//! timm's Mixup and CutMix, on whole batches.

use feedmill_core::random::Rng;
use feedmill_core::{Array, Data, Error, Name, Record, Result, Value, with_items};
use feedmill_image::transforms::{beta, mixing};
use feedmill_op::{Positive, Probability, Traits, Verdict, builds, declare, from_arg};

use super::layout;
use crate::batch::IS_REAL;
use crate::closures::{ALSO_BATCHES, Usage};
use crate::general::checked_size;

struct Alpha(f64);

from_arg!(Alpha, "0, or a number from 0.001 to 1000", "float", |value| {
    f64::from_arg(value).filter(|a| *a == 0.0 || (1e-3..=1e3).contains(a)).map(Alpha)
});

declare! {
    /// timm's `Mixup`: mixes each row of a batch with the one as far from its other end.
    ///
    /// A batch has one draw. Mixup blends the images, and CutMix swaps a box between them. The labels
    /// become float32 vectors with each class's share. Filler rows take no part, and their vectors
    /// are zeros.
    ///
    /// Example: `read("photos") | decode | resize(32) | batch(2) | mixup(0.8, 1.0, num_classes=3)`
    Mixup as "mixup" {
        /// Mixup's share is drawn from Beta(alpha, alpha). 0 turns it off.
        mixup_alpha: Alpha = "1.0",
        /// Likewise for CutMix, whose share is then corrected to that of its box.
        cutmix_alpha: Alpha = "0.0",
        /// The chance that a batch is mixed.
        prob: Probability = "1.0",
        /// The chance of CutMix, if both are on.
        switch_prob: Probability = "0.5",
        /// The share of each label that is spread over all classes.
        label_smoothing: Probability = "0.1",
        /// The number of classes. Labels that are vectors of floats keep their own length.
        num_classes: Positive = "1000",
        /// The images, as float32 or uint8 in either layout; by default `pixel_values` or `image`.
        key: Option<Name> = "None",
        /// The labels; by default `labels` or `label`.
        label_key: Option<Name> = "None",
    }
}

builds!(Mixup, |op, _| {
    if op.mixup_alpha.0 == 0.0 && op.cutmix_alpha.0 == 0.0 {
        return Err(Error::recipe("`mixup_alpha` and `cutmix_alpha` are both 0")
            .hint("to smooth the labels and mix nothing, pass `prob=0`"));
    }
    let names = |given: &Option<Name>, usual: [&str; 2]| match given {
        Some(name) => vec![name.clone()],
        None => usual.map(Name::from).into(),
    };
    let images = names(&op.key, ["pixel_values", "image"]);
    let labels = names(&op.label_key, ["labels", "label"]);
    let traits = Traits { random: true, ..ALSO_BATCHES };
    Usage::new([&images[..], &labels].concat(), traits).on_batches(move |batch, cx| {
        let (images, labels) = (first_of(&images, batch)?, first_of(&labels, batch)?);
        let blame = |name: &Name, error: Error| error.within(format_args!("`{name}`"));
        let real = match batch.get(&IS_REAL) {
            Some(Value::Array(flags)) => flags.items::<bool>(),
            _ => None,
        };
        let real = real.map(|flags| flags.iter().take_while(|&&flag| flag).count());
        let mut pixels = std::mem::take(batch.get_mut(images).expect("it was found"))
            .into_array()
            .map_err(|error| blame(images, error))?;
        let rows = pixels.shape().first().copied().unwrap_or(0);
        let real = real.map_or(rows, |real| real.min(rows));
        let own = op.mix(&mut pixels, real, &mut cx.rng()).map_err(|e| blame(images, e))?;
        let targets = op.targets(batch.need(labels)?, [rows, real], own);
        batch.set(labels.clone(), targets.map_err(|error| blame(labels, error))?);
        batch.set(images.clone(), pixels);
        Ok(Verdict::Keep)
    })
});

fn first_of<'a>(names: &'a [Name], batch: &Record) -> Result<&'a Name> {
    let found = names.iter().find(|name| batch.get(name).is_some());
    found.ok_or_else(|| Error::missing_field(&names[names.len() - 1]))
}

impl Mixup {
    /// Mixes the first `real` images, and returns the share of each that is still its own.
    fn mix(&self, images: &mut Array, real: usize, rng: &mut Rng) -> Result<f64> {
        let (size, [planes, channels]) = layout(images)?;
        let length = size.area() * planes * channels;
        if !matches!(images.data(), Data::F32(_) | Data::U8(_)) {
            let cause = format!("expected float32 or uint8 images, found {}", images.dtype());
            return Err(Error::data(cause));
        }
        if !rng.chance(self.prob.0) {
            return Ok(1.0);
        }
        let (mixup, cutmix) = (self.mixup_alpha.0, self.cutmix_alpha.0);
        if mixup == 0.0 || cutmix > 0.0 && rng.chance(self.switch_prob.0) {
            let rect = mixing::cut_box(size, beta(cutmix, rng), rng);
            with_items!(images.data_mut(), items => {
                mixing::swap_box(&mut items[..real * length], size, [planes, channels], rect);
            });
            return Ok(1.0 - rect.size.area() as f64 / size.area() as f64);
        }
        let own = beta(mixup, rng);
        match images.data_mut() {
            Data::F32(values) => mixing::blend(&mut values[..real * length], length, own),
            Data::U8(levels) => mixing::blend_levels(&mut levels[..real * length], length, own),
            _ => unreachable!("the type was checked"),
        }
        Ok(own)
    }

    /// The smoothed labels of the first `real` of `rows`, mixed as their images were.
    fn targets(&self, labels: &Value, [rows, real]: [usize; 2], own: f64) -> Result<Array> {
        let labels = labels.clone().into_array()?;
        let (classes, mut targets) = match *labels.shape() {
            [count, classes @ (1..)] if count == rows && labels.dtype().is_float() => {
                let shares = labels.into_vec::<f32>()?;
                if let Some(odd) =
                    shares[..real * classes].iter().find(|it| !(0.0..=1.0).contains(*it))
                {
                    return Err(Error::data(format!("{odd} is no share of a class"))
                        .hint("give one class number for each image, or vectors from 0 to 1"));
                }
                (classes, shares)
            }
            [count] if count == rows => (self.num_classes.0, self.one_hot(labels, real)?),
            _ => {
                let found = format!("{}{:?}", labels.dtype(), labels.shape());
                let wanted = "a class or a vector of floats for each image";
                return Err(Error::data(format!("expected {wanted}, found {found}")));
            }
        };
        let (kept, filler) = targets.split_at_mut(real * classes);
        let smoothing = self.label_smoothing.0 as f32;
        kept.iter_mut().for_each(|y| *y = *y * (1.0 - smoothing) + smoothing / classes as f32);
        mixing::blend(kept, classes, own);
        filler.fill(0.0);
        Ok(Array::new(&[rows, classes], Data::F32(targets)))
    }

    fn one_hot(&self, labels: Array, real: usize) -> Result<Vec<f32>> {
        let (labels, classes) = (labels.into_vec::<f64>()?, self.num_classes.0);
        let mut vectors = vec![0.0; checked_size(&[labels.len(), classes])?];
        for (vector, &label) in vectors.chunks_exact_mut(classes).zip(&labels[..real]) {
            if label.fract() != 0.0 || !(0.0..classes as f64).contains(&label) {
                let cause = format!("{label} is no class from 0 to {}", classes - 1);
                return Err(Error::data(cause).hint("`num_classes` says how many there are"));
            }
            vector[label as usize] = 1.0;
        }
        Ok(vectors)
    }
}
