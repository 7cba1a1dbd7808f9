//! `swap_images`: text-image matching.

use std::sync::{Arc, OnceLock};

use feedmill_core::process::PerProcess;
use feedmill_core::random::Rng;
use feedmill_core::{Array, Data, Error, Fields, Record, Result, Value};
use smallvec::SmallVec;

use super::fields::{DOCUMENT, IMAGE, IMAGE_MASK_LABEL, pixels_mut};
use crate::op::{Action, Build, Builder, Context, GroupOp, Made, Probability, declare};
use crate::plan::Spares;

declare! {
    /// Text-image matching: gives some rows another document's `image`, or a black one.
    ///
    /// It adds `image_mask_label`, which is 1 for those rows and else 0. Rows are of one document
    /// if their `document` is equal, or their image. The other image comes from the row's group,
    /// or if that is all one document from up to 16 pages spread over the data. If the data is one
    /// document, the image is dropped, which is counted in `lone_images`.
    ///
    /// Example: `read("pages") | page_image | swap_images(0.2)`
    SwapImages as "swap_images" {
        /// The share of rows whose image does not match.
        probability: Probability = "0.2",
        /// The share of those whose image is black.
        dropped: Probability = "0.25",
    }
}

impl Build for SwapImages {
    fn build(self, _: &mut Builder) -> Result<Action> {
        let (source, spares) = Default::default();
        Ok(Action::Group(Arc::new(Swapper { shares: self, source, spares })))
    }
}

struct Swapper {
    shares: SwapImages,
    source: OnceLock<Spares>,
    /// Rows of at least two documents, if the data has two. They are read when first needed.
    spares: PerProcess<OnceLock<Result<Vec<Record>>>>,
}

fn image(row: &Record) -> Option<&Array> {
    if let Value::Array(array) = row.get(&IMAGE)? { Some(array) } else { None }
}

/// Whether one row's image can stand as a mismatch for the other.
fn are_strangers(a: &Record, b: &Record) -> bool {
    let document = a.get(&DOCUMENT).filter(|document| **document != Value::Null);
    (document.is_none() || document != b.get(&DOCUMENT)) && image(a) != image(b)
}

/// The index of a random one of `others` that is a stranger to `row`.
fn draw(row: &Record, others: &[&Record], rng: &mut Rng) -> Option<usize> {
    let mut left: Vec<_> = (0..others.len()).collect();
    let mut next = || (!left.is_empty()).then(|| left.swap_remove(rng.below(left.len())));
    std::iter::from_fn(&mut next).find(|&at| are_strangers(row, others[at]))
}

impl Swapper {
    fn spares(&self) -> Vec<&Record> {
        let Some(source) = self.source.get() else { return Vec::new() };
        let read = || {
            let mut rows = source.spread()?;
            if let Some(first) = rows.first()
                && !rows.iter().any(|row| are_strangers(first, row))
            {
                rows.extend(source.find(&|row| are_strangers(first, row))?);
            }
            rows.retain_mut(|row| self.prepare(row).is_ok());
            Ok(rows)
        };
        self.spares.get_or_init(read).iter().flatten().collect()
    }
}

impl GroupOp for Swapper {
    fn prepare(&self, record: &mut Record) -> Result<()> {
        pixels_mut(record).map(drop)
    }

    fn combine(&self, records: &mut [&mut Record], cx: &mut Context) -> Vec<Made> {
        let (key, rows) = (cx.key, Vec::from_iter(records.iter().map(|row| &**row)));
        let choose = |(at, &row): (usize, &&Record)| {
            let (mut rng, mut sources) = (key.with(at as u64).rng(), SmallVec::from_elem(at, 1));
            if !rng.chance(self.shares.probability.0) {
                return (None, sources);
            }
            let mut shown = None;
            if !rng.chance(self.shares.dropped.0) {
                let near = draw(row, &rows, &mut rng);
                sources.extend(near);
                let far = || {
                    let spares = self.spares();
                    draw(row, &spares, &mut rng).map(|at| spares[at])
                };
                shown = near.map(|at| rows[at]).or_else(far).and_then(image);
                cx.tally.lone_images += u64::from(shown.is_none());
            }
            let black = |own: &Array| Array::new(own.shape(), Data::U8(vec![0; own.data().len()]));
            (shown.cloned().or_else(|| image(row).map(black)), sources)
        };
        // Every row chooses before any is changed.
        let chosen: Vec<_> = rows.iter().enumerate().map(choose).collect();
        let swap = |(row, (other, sources)): (&mut &mut Record, (Option<Array>, _))| {
            row.set(IMAGE_MASK_LABEL, i64::from(other.is_some()));
            if let Some(other) = other {
                row.set(IMAGE, other);
            }
            (std::mem::take(*row), sources)
        };
        records.iter_mut().zip(chosen).map(swap).collect()
    }

    fn offer(&self, spares: &dyn Fn() -> Spares) {
        self.source.get_or_init(spares);
    }

    fn failure(&self) -> Option<Error> {
        self.spares.get()?.as_ref().err().cloned()
    }

    fn needs(&self) -> Fields {
        Fields::ALL
    }

    fn row_length(&self) -> usize {
        1
    }

    fn is_random(&self) -> bool {
        true
    }
}
