//! Cuts ids that were written before where they lie in their window, with no record between.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;

use super::Run;
use super::chunk::Chunk;
use super::sheet::Sheet;
use super::window::Window;
use crate::op::tokens::{INPUT_IDS, SENTENCE_ENDS};
use crate::op::{Action, Cutter, Document, TokenIds};
use crate::ops::text::hands_on_ids;
use crate::plan::Node;
use crate::source::{Origin, Origins, record_id};

pub struct StoredIds {
    wrap: fn(Bytes) -> TokenIds<'static>,
    /// Whether an `encode` hands the ids on, and counts them.
    counted: bool,
    cutter: (Node, Arc<dyn Cutter>),
}

impl StoredIds {
    /// `None` unless the source has nothing but ids, and `before` would leave them as they are.
    pub fn new(run: &Run, before: &[Node], last: &Node) -> Option<StoredIds> {
        let Action::Group(op) = &last.action else { return None };
        let cutter = op.as_cutter().filter(|_| !op.needs().contains(&SENTENCE_ENDS))?;
        let counted = match before {
            [] => false,
            [Node { action: Action::Record(op), .. }] if hands_on_ids(&**op) => true,
            _ => return None,
        };
        let (_, dtype) = run.plan.source.only_field().filter(|(name, _)| *name == INPUT_IDS)?;
        let (wrap, cutter) = (TokenIds::of_stored(dtype)?, (last.clone(), Arc::clone(cutter)));
        Some(StoredIds { wrap, counted, cutter })
    }

    /// The sheet of a chunk that is not decoded yet, unless some of its records are bad.
    pub fn cut(&self, run: &Run, chunk: &mut Chunk) -> Option<Sheet> {
        let window = chunk.window.clone()?;
        let records = window.records(chunk.records.clone());
        let entries: Vec<_> =
            records.map(|(piece, entry)| Some((piece, entry?))).collect::<Option<_>>()?;
        let id = entries.first().map(|(piece, entry)| record_id(piece, entry))?;
        let mut documents = Vec::with_capacity(entries.len());
        for (place, (piece, entry)) in chunk.records.clone().zip(entries) {
            let ids =
                (self.wrap)(Bytes::from_owner(InWindow { window: Arc::clone(&window), place }));
            chunk.tally.records += 1;
            chunk.tally.bytes += run.plan.source.stored_bytes(piece, entry);
            chunk.tally.text_tokens += if self.counted { ids.len() as u64 } else { 0 };
            let document = Document { ids, starts: None, ends: Cow::default() };
            documents.push((document, Origins::from_elem(Origin::of(piece, entry), 1)));
        }
        chunk.window = None;
        let ((node, op), scope) = (&self.cutter, run.scope(chunk.epoch));
        Some(Sheet::new((node, op), (id, documents.into_iter()), scope, &mut chunk.tally))
    }
}

/// The record at a place of a window's order.
struct InWindow {
    window: Arc<Window>,
    place: usize,
}

impl AsRef<[u8]> for InWindow {
    fn as_ref(&self) -> &[u8] {
        match self.window.records(self.place..self.place + 1).next() {
            Some((piece, Some(entry))) => &piece.data[entry.bytes.clone()],
            _ => &[],
        }
    }
}
