//! Ops that blacken parts of a row's image.

use feedmill_core::{Record, Result, Value};
use feedmill_op::{Context, Probability, Traits, Verdict, builds, declare};
use feedmill_page::pixels::cover;
use feedmill_text::mask::IGNORE;

use super::fields::{
    BBOX, IMAGE, IMAGE_MASK_LABEL, IMLINE_MASK_LABEL, LINE_BOXES, TOKEN_LINES, boxes, boxes_mut,
    check_length, check_lines, pixels_mut,
};
use crate::closures::Usage;
use crate::tokens::{LABELS, ROW_OP, flat, flat_mut};

declare! {
    /// Blackens the `image` under each token that has a label, so that it cannot be read there.
    ///
    /// Example: `read("pages") | page_image | encode_page("FacebookAI/roberta-base") | mask_tokens("FacebookAI/roberta-base") | cover_masked`
    CoverMasked as "cover_masked" {}
}

declare! {
    /// Text-image alignment: blackens some of a row's lines in its `image`, and labels the tokens.
    ///
    /// A line is covered over all its words on the page, by a pixel or more each way. The new
    /// `imline_mask_label` is 1 for the tokens of a covered line, and for all if
    /// `image_mask_label` is set; -100 for special tokens and those that have `labels`; else 0.
    ///
    /// Example: `read("pages") | page_image | encode_page("FacebookAI/roberta-base") | cover_lines(0.15)`
    CoverLines as "cover_lines" {
        /// The share of lines to cover.
        probability: Probability = "0.15",
    }
}

builds!(CoverMasked, |_, _| Usage::new([IMAGE, BBOX, LABELS], ROW_OP).on_records(cover_masked));

fn cover_masked(record: &mut Record, _: &mut Context) -> Result<Verdict> {
    let tokens = ("bbox", boxes_mut(record, &BBOX)?.len());
    let labels = flat_mut::<i32>(record, &LABELS).map_err(|e| e.hint("put `mask_tokens` first"))?;
    check_length((&LABELS, labels.len()), tokens)?;
    let labels = flat::<i32>(record, &LABELS).unwrap_or_default().iter();
    let masked = labels.zip(boxes(record, &BBOX)).filter(|(label, _)| **label != IGNORE);
    let masked: Vec<_> = masked.map(|(_, bounds)| *bounds).collect();
    let (pixels, size) = pixels_mut(record)?;
    masked.into_iter().for_each(|bounds| cover(pixels, size, bounds));
    Ok(Verdict::Keep)
}

builds!(CoverLines, |op, _| {
    let reads = [IMAGE, TOKEN_LINES, LINE_BOXES, LABELS, IMAGE_MASK_LABEL];
    let traits = Traits { random: true, ..ROW_OP };
    Usage::new(reads, traits)
        .on_records(move |record, cx| cover_lines(record, op.probability.0, cx))
});

fn cover_lines(record: &mut Record, probability: f64, cx: &Context) -> Result<Verdict> {
    check_lines(record)?;
    if record.get(&LABELS).is_some() {
        let tokens = ("token_lines", flat_mut::<i32>(record, &TOKEN_LINES)?.len());
        check_length((&LABELS, flat_mut::<i32>(record, &LABELS)?.len()), tokens)?;
    }
    let mismatched = matches!(record.get(&IMAGE_MASK_LABEL), Some(Value::Int(1)));
    let line_boxes = boxes(record, &LINE_BOXES);
    let (mut rng, mut covers) = (cx.rng(), Vec::new());
    // A line is drawn for at its first token.
    let mut chosen = vec![None; line_boxes.len()];
    let label = |&line: &i32| {
        let Ok(line) = usize::try_from(line) else { return IGNORE };
        let covered = *chosen[line].get_or_insert_with(|| {
            let covered = rng.chance(probability);
            covers.extend(covered.then_some(line_boxes[line]));
            covered
        });
        i32::from(covered | mismatched)
    };
    let mut labels: Vec<_> =
        flat::<i32>(record, &TOKEN_LINES).unwrap_or_default().iter().map(label).collect();
    let targets = flat::<i32>(record, &LABELS).unwrap_or_default();
    for (label, target) in labels.iter_mut().zip(targets) {
        *label = if *target == IGNORE { *label } else { IGNORE };
    }
    let (pixels, size) = pixels_mut(record)?;
    covers.into_iter().for_each(|bounds| cover(pixels, size, bounds));
    record.set(IMLINE_MASK_LABEL, labels);
    Ok(Verdict::Keep)
}
