//! Ops that turn a packed row into the arrays that Megatron or MaxText trains on.

use feedmill_core::sequences::{Sequences, TokenColumn};
use feedmill_core::simd::append;
use feedmill_core::{Element, Name, Result};
use feedmill_op::{Builder, Context, Positive, builds, declare};
use feedmill_text::mask::IGNORE;

use crate::closures::Usage;
use crate::padding::{check_padding, count_positions};
use crate::targets::keep_ignored;
use crate::tokens::{
    DOCUMENT_LENGTHS, INPUT_IDS, LABELS, POSITION_IDS, TOKEN_OP, document_lengths,
};

pub(crate) const MEGATRON_IDS: [Name; 3] = [Name::new_inline("tokens"), LABELS, POSITION_IDS];
pub(crate) const TARGETS_SEGMENTATION: &str = "targets_segmentation";

/// What a row comes with. Only which of its `labels` are -100 matters.
struct PackedRows {
    ids: TokenColumn,
    labels: TokenColumn,
    documents: TokenColumn,
}

impl PackedRows {
    /// Takes these fields out of `rows`, and drops the others.
    fn take(rows: &mut Sequences) -> Result<PackedRows> {
        let documents = document_lengths(rows)?;
        let mut labels = rows.numbers::<i32>(&INPUT_IDS)?.filled(LABELS, 0i32);
        keep_ignored(rows, &mut labels)?;
        let ids = rows.take_numbers::<i32>(&INPUT_IDS)?;
        rows.retain(|_| false);
        Ok(PackedRows { ids, labels, documents })
    }

    /// A column of `width` items a row, which are those that `write` appends and then `pad`.
    fn column<T: Element>(
        &self,
        name: &str,
        padded: (usize, T),
        write: impl Fn(PackedRow, &mut Vec<T>),
    ) -> TokenColumn {
        column(name, padded, (self.iter(), self.ids.ends().len()), write)
    }

    fn iter(&self) -> impl Iterator<Item = PackedRow<'_>> {
        let lists = self.ids.lists().zip(self.labels.lists()).zip(self.documents.lists());
        lists.map(|((ids, labels), documents)| PackedRow { ids, labels, documents })
    }
}

/// As [`PackedRows::column`], from anything that stands for so many `rows`.
fn column<T: Element, R>(
    name: &str,
    (width, pad): (usize, T),
    (rows, count): (impl Iterator<Item = R>, usize),
    write: impl Fn(R, &mut Vec<T>),
) -> TokenColumn {
    let ends: Vec<_> = (1..=count).map(|rows| rows * width).collect();
    let mut items = Vec::with_capacity(count * width);
    for (row, &end) in rows.zip(&ends) {
        write(row, &mut items);
        items.resize(end, pad);
    }
    TokenColumn::new(name.into(), items, ends)
}

#[derive(Clone, Copy)]
struct PackedRow<'a> {
    ids: &'a [i32],
    labels: &'a [i32],
    documents: &'a [u32],
}

impl<'a> PackedRow<'a> {
    fn next_ids(self) -> &'a [i32] {
        self.ids.get(1..).unwrap_or_default()
    }

    fn next_labels(self) -> &'a [i32] {
        self.labels.get(1..).unwrap_or_default()
    }

    /// How many of the first `tokens` each document has, but for those that have none.
    fn lengths(self, mut tokens: usize) -> impl Iterator<Item = usize> {
        let lengths = self.documents.iter().map(move |&length| {
            let length = tokens.min(length as usize);
            tokens -= length;
            length
        });
        lengths.filter(|&length| length > 0)
    }
}

/// What an op uses that makes packed rows arrays of this `length`.
fn usage(Positive(length): Positive, builder: &mut Builder) -> Result<Usage> {
    check_padding(length)?;
    builder.schema.is_padded = true;
    Ok(Usage::new([INPUT_IDS, LABELS, DOCUMENT_LENGTHS], TOKEN_OP))
}

fn count_from_zero(lengths: impl Iterator<Item = usize>, positions: &mut Vec<i32>) {
    lengths.for_each(|length| append(positions, length, |at| at as i32));
}

declare! {
    /// Makes a packed row a sample of Megatron's `GPTDataset`.
    ///
    /// `tokens` is the row's first `length` ids, and `labels` the row without its first. Both are
    /// padded with 0. The float32 `loss_mask` is 0 on the padding of `labels`, and where they had -100.
    /// `position_ids` count through the row. Other fields are dropped.
    ///
    /// Example: `encode("openai-community/gpt2") | pack(65, end=[50256], overlap=1) | megatron_row(64)`
    MegatronRow as "megatron_row" {
        /// The length afterwards, which is one less than that of a full row.
        length: Positive,
        /// Restarts `position_ids` at each document, and at the padding.
        reset_positions: bool = "False",
        /// Adds the documents' bounds as `cu_seqlens`, filled up with `length`, and `max_seqlen`.
        /// The positions restart at those, and padding joins the last document.
        bounds: bool = "False",
    }
}

builds!(MegatronRow, |op, builder| {
    usage(op.length, builder)?.on_sequences(move |rows, _, cx| op.apply(rows, cx))
});

impl MegatronRow {
    /// The lengths of the runs of positions in a finished row.
    fn runs(&self, row: PackedRow) -> Vec<usize> {
        let restarts = self.reset_positions || self.bounds;
        let tokens = if restarts { row.ids.len().min(self.length.0) } else { 0 };
        let (mut runs, padding) = (Vec::from_iter(row.lengths(tokens)), self.length.0 - tokens);
        match runs.last_mut() {
            Some(last) if self.bounds => *last += padding,
            _ => runs.push(padding),
        }
        runs
    }

    fn apply(&self, rows: &mut Sequences, cx: &mut Context) -> Result<()> {
        let (Positive(length), packed) = (self.length, PackedRows::take(rows)?);
        count_positions(&packed.ids, length, 1, cx)?;
        let [tokens, labels, positions] = MEGATRON_IDS;
        rows.set(packed.column(&tokens, (length, 0), |row, out| {
            out.extend_from_slice(&row.ids[..row.ids.len().min(length)]);
        }));
        rows.set(packed.column(&labels, (length, 0), |row, out| {
            out.extend_from_slice(row.next_ids());
        }));
        rows.set(packed.column("loss_mask", (length, 0f32), |row, out| {
            let labels = row.next_labels();
            append(out, labels.len(), move |at| f32::from(labels[at] != IGNORE));
        }));
        let runs: Vec<_> = packed.iter().map(|row| self.runs(row)).collect();
        let each = || (runs.iter(), runs.len());
        rows.set(column(&positions, (length, 0), each(), |runs, out| {
            count_from_zero(runs.iter().copied(), out);
        }));
        if self.bounds {
            rows.set(column("cu_seqlens", (length + 1, length as i32), each(), |runs, out| {
                out.push(0);
                runs.iter().for_each(|&run| out.push(out[out.len() - 1] + run as i32));
            }));
            let longest =
                runs.iter().map(|runs| runs.iter().max().map_or(0, |&run| run as i32)).collect();
            rows.set(TokenColumn::scalars("max_seqlen".into(), longest));
        }
        Ok(())
    }
}

declare! {
    /// Makes a packed row the six int32 arrays that MaxText takes.
    ///
    /// They are `inputs` and `targets`, each with a `_position` and a `_segmentation`. A segment is a
    /// document, from 1, and padding is 0 throughout. `targets` and `targets_segmentation` are one
    /// place to the left. The latter is 0 where the row's `labels` had -100. Other fields are dropped.
    ///
    /// Example: `encode("openai-community/gpt2") | pack(64, end=[50256]) | maxtext_row(64)`
    MaxtextRow as "maxtext_row" {
        /// The length afterwards.
        length: Positive,
        /// The last of `targets`, which has no loss.
        pad_id: i32 = "0",
    }
}

builds!(MaxtextRow, |op, builder| {
    usage(op.length, builder)?.on_sequences(move |rows, _, cx| op.apply(rows, cx))
});

impl MaxtextRow {
    fn apply(&self, rows: &mut Sequences, cx: &mut Context) -> Result<()> {
        let (Positive(length), packed) = (self.length, PackedRows::take(rows)?);
        count_positions(&packed.ids, length, 0, cx)?;
        let padded = (length, 0);
        rows.set(packed.column("inputs", padded, |row, out| out.extend_from_slice(row.ids)));
        rows.set(packed.column("targets", (length, self.pad_id), |row, out| {
            let end = out.len() + length - 1;
            out.extend_from_slice(row.next_ids());
            out.resize(end, 0);
        }));
        let positions = packed.column("inputs_position", padded, |row, out| {
            count_from_zero(row.lengths(row.ids.len()), out);
        });
        let segments = packed.column("inputs_segmentation", padded, |row, out| {
            for (length, segment) in row.lengths(row.ids.len()).zip(1..) {
                out.resize(out.len() + length, segment);
            }
        });
        let mut targets = segments.copied(TARGETS_SEGMENTATION.into());
        for (segments, row) in targets.lists_mut::<i32>().zip(packed.iter()) {
            segments.copy_within(1.., 0);
            segments[length - 1] = 0;
            for (segment, &label) in segments.iter_mut().zip(row.next_labels()) {
                *segment = if label == IGNORE { 0 } else { *segment };
            }
        }
        let same_positions = positions.copied("targets_position".into());
        [positions, segments, same_positions, targets].into_iter().for_each(|it| rows.set(it));
        Ok(())
    }
}
