//! `swap_images`: text-image matching.

use std::sync::OnceLock;

use feedmill_core::process::PerProcess;
use feedmill_core::random::Rng;
use feedmill_core::sequences::{RowPlan, RowSpan, Sequences};
use feedmill_core::{Array, Data, Fields, Record, Result, Value};
use feedmill_op::{Action, Context, FallbackSamples, Packer, Probability, builds, declare};

use super::fields::{DOCUMENT, IMAGE, IMAGE_MASK_LABEL, pixels_mut};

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

builds!(SwapImages, |op, _| {
    let (source, fallbacks) = Default::default();
    Action::pack(Swapper { shares: op, source, fallbacks })
});

struct Swapper {
    shares: SwapImages,
    source: OnceLock<Box<dyn FallbackSamples>>,
    /// Rows of at least two documents, if the data has two. They are read when first needed.
    fallbacks: PerProcess<OnceLock<Result<Vec<Record>>>>,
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
fn draw(row: &Record, others: &[Record], rng: &mut Rng) -> Option<usize> {
    let mut left: Vec<_> = (0..others.len()).collect();
    let mut next = || (!left.is_empty()).then(|| left.swap_remove(rng.below(left.len())));
    std::iter::from_fn(&mut next).find(|&at| are_strangers(row, &others[at]))
}

impl Swapper {
    fn fallbacks(&self) -> Result<&[Record]> {
        let Some(source) = self.source.get() else { return Ok(&[]) };
        let read = || {
            let mut rows = source.spread()?;
            if let Some(first) = rows.first()
                && !rows.iter().any(|row| are_strangers(first, row))
            {
                rows.extend(source.find(&|row| are_strangers(first, row))?);
            }
            rows.retain_mut(|row| pixels_mut(row).is_ok());
            Ok(rows)
        };
        self.fallbacks.get_or_init(read).as_deref().map_err(Clone::clone)
    }
}

impl Packer for Swapper {
    fn add(&self, mut row: Record, rows: &mut Sequences) -> Result<()> {
        pixels_mut(&mut row)?;
        rows.push(&[], Some(row))
    }

    fn plan(&self, rows: &mut Sequences, cx: &mut Context) -> Result<RowPlan> {
        let (mut plan, mut swapped) = (RowPlan::default(), Vec::new());
        // Every row chooses before any is changed.
        for (at, row) in rows.documents().iter().enumerate() {
            let (rng, mut near, mut shown) = (&mut cx.key.with(at as u64).rng(), None, None);
            let mismatches = rng.chance(self.shares.probability.0);
            if mismatches && !rng.chance(self.shares.dropped.0) {
                near = draw(row, rows.documents(), rng);
                let others = if near.is_some() { rows.documents() } else { self.fallbacks()? };
                shown = near.or_else(|| draw(row, others, rng)).and_then(|at| image(&others[at]));
                cx.tally.lone_images += u64::from(shown.is_none());
            }
            let black = |own: &Array| Array::new(own.shape(), Data::U8(vec![0; own.data().len()]));
            swapped.push(shown.cloned().or_else(|| image(row).filter(|_| mismatches).map(black)));
            // A span without tokens names a document that the row came from.
            let sources = std::iter::once(at).chain(near);
            plan.push(sources.map(|document| RowSpan { document, ..RowSpan::default() }), 0);
        }
        for (row, other) in rows.documents_mut().iter_mut().zip(swapped) {
            row.set(IMAGE_MASK_LABEL, i64::from(other.is_some()));
            if let Some(other) = other {
                row.set(IMAGE, other);
            }
        }
        Ok(plan)
    }

    fn use_fallback_samples(&self, make: &dyn Fn() -> Box<dyn FallbackSamples>) {
        self.source.get_or_init(make);
    }

    fn needs(&self) -> Fields {
        Fields::ALL
    }

    fn is_random(&self) -> bool {
        true
    }
}
